// What the loader reports of a load that it only rehearses. Every verdict of the command comes from
// here, so the command cannot disagree with the loader.
#pragma once

#include <elfspace/elfspace.h>

#include <string>
#include <string_view>
#include <vector>

namespace elfspace::cli {

struct LoadSettings {
  std::vector<std::string> search_paths;
  std::vector<std::string> share;
  std::vector<std::string> keep_private;
  bool lazy = false;
};

// `referrer` asks for `name`, which is the file `path`. The root has no referrer.
struct Dependency {
  std::string name;
  std::string path;  // empty if it cannot be loaded
  std::string referrer;
  elfspace_found_by found_by{};
  elfspace_sharing sharing{};

  [[nodiscard]] bool is_shared() const;
};

// `referrer` uses `symbol`, and gets the definition in `path`.
struct Binding {
  std::string symbol;
  std::string version;
  std::string referrer;
  std::string path;       // empty if nothing defines it
  bool required = false;  // the load fails for want of it
};

struct LoadError {
  elfspace_error code{};
  std::string message;
  std::string name;  // of the missing library or symbol, if that is the cause
  std::string version;
  std::string referrer;

  [[nodiscard]] bool is_about_symbols() const;
};

struct Warning {
  std::string kind;
  std::string path;
  std::string message;
};

struct Load {
  std::string library;  // as the user gave it
  bool loads = false;
  std::vector<Dependency> dependencies;  // breadth first
  std::vector<Binding> bindings;
  std::vector<LoadError> errors;
  std::vector<Warning> warnings;

  // Each library that was found, once, in lookup order.
  [[nodiscard]] std::vector<Dependency> libraries() const;
  // Whether every library was found and is well formed, whatever became of their symbols.
  [[nodiscard]] bool is_complete() const;
};

enum class Bindings { ignore, record };

Load rehearse(const std::string& library, const LoadSettings& settings,
              Bindings bindings = Bindings::ignore);

// An enumerator as a stable word for programs, and as a phrase for people.
struct Term {
  std::string_view key;
  std::string_view phrase;
};
Term term(elfspace_found_by found_by);
Term term(elfspace_sharing sharing);
std::string_view key(elfspace_error code);

}  // namespace elfspace::cli
