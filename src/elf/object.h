// A shared library's tables, checked once and then safe to read.
//
// For a guest these are views of the file, not of a loaded copy: every copy shares them, and no
// relocation can change them after they were checked.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "elf/dynamic.h"
#include "elf/layout.h"
#include "elf/symbols.h"

namespace elfspace::elf {

struct Dependency {
  enum class Kind : uint8_t { needed, filtee, optional_filtee };
  std::string_view name;  // ends with a NUL
  Kind kind;
};

struct Relocations {
  std::span<const uint64_t> packed;      // DT_RELR
  std::span<const Elf64_Rela> relative;  // the start of DT_RELA, by DT_RELACOUNT
  std::span<const Elf64_Rela> general;   // the rest of it
  std::span<const Elf64_Rela> plt;       // DT_JMPREL
};

// DT_INIT and DT_INIT_ARRAY, or DT_FINI and DT_FINI_ARRAY.
struct Routines {
  std::optional<Vaddr> function;
  Range array;
};

struct Object {
  // Refuses all but a loadable library. `file` must be 8-byte aligned and outlive the result.
  static Result<Object> parse(Bytes file, size_t page_size);
  // Describes an object that the system has loaded.
  static Result<Object> of_loaded(uintptr_t bias, std::span<const Elf64_Phdr> headers,
                                  size_t page_size);

  [[nodiscard]] bool has_flag(uint64_t flag) const { return (dynamic.value(DT_FLAGS) & flag) != 0; }
  [[nodiscard]] bool has_flag_1(uint64_t flag) const {
    return (dynamic.value(DT_FLAGS_1) & flag) != 0;
  }
  [[nodiscard]] bool is_symbolic() const {
    return dynamic.has(DT_SYMBOLIC) || has_flag(DF_SYMBOLIC);
  }
  [[nodiscard]] bool has_text_relocations() const {
    return dynamic.has(DT_TEXTREL) || has_flag(DF_TEXTREL);
  }
  [[nodiscard]] bool binds_now() const {
    return dynamic.has(DT_BIND_NOW) || has_flag(DF_BIND_NOW) || has_flag_1(DF_1_NOW);
  }
  [[nodiscard]] bool wants_executable_stack() const;
  // Reads all the general relocations.
  [[nodiscard]] bool uses_initial_exec_tls() const;

  SymbolTable symbols;
  Layout layout;
  DynamicTable dynamic;
  std::string_view soname;  // empty, or ends with a NUL
  std::vector<Dependency> dependencies;
  bool is_filter = false;  // some of those are filtees
  Relocations relocations;
  Routines constructors;
  Routines finalisers;
};

}  // namespace elfspace::elf
