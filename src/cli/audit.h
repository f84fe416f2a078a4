// The warnings that the loader cannot give, because it never reads outside a file's segments.
#pragma once

#include "cli/load.h"

namespace elfspace::cli {

// Adds "section-mismatch" for every private library, and "no-debug-info" for the root.
void audit(Load& load);

}  // namespace elfspace::cli
