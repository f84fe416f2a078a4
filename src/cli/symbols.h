// The symbols that a file defines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace elfspace::cli {

struct Symbol {
  std::string name;
  std::string version;
  bool is_default = true;    // a reference that names no version may get it
  std::string_view type;     // "function", "object", "thread-local" or "other"
  std::string_view binding;  // "global", "weak", "unique" or "local"
};

// What other libraries can bind to. Read through the dynamic table, as the loader reads it, since
// the sections may be missing or wrong. A file that cannot be read has none.
std::vector<Symbol> exported_symbols(const std::string& path);

// The static and hidden definitions that .symtab still records.
std::vector<Symbol> local_symbols(const std::string& path);

// Returns a name that is not a mangled one unchanged.
std::string demangle(const std::string& name);

}  // namespace elfspace::cli
