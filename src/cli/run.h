// `elfspace run`: the one subcommand that executes anything.
#pragma once

#include <string>
#include <vector>

namespace elfspace::cli {

// Replaces this process with `command`, so that its status, signals and terminal are its own.
// Returns only on failure, with env(1)'s status: 125 for ours, 126 if the program cannot be run and
// 127 if it cannot be found.
int run_with_dropin(std::vector<std::string> command);

}  // namespace elfspace::cli
