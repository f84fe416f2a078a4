// Is this a shared library for this machine, and if not, what is it?
#pragma once

#include <elf.h>

#include <span>

#include "base/result.h"
#include "base/utility.h"

namespace elfspace::elf {

// Checks the ELF header and returns the program headers. `file` must be 8-byte aligned.
Result<std::span<const Elf64_Phdr>> read_header(Bytes file);

// The size of the ELF file at the start of `bytes`, section headers included, as far as it lies
// within them; 0 if there is none. `bytes` may have any alignment.
size_t measure_file(Bytes bytes);

}  // namespace elfspace::elf
