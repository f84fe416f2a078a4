// `elfspace clashes`: what would collide if several libraries were loaded with RTLD_GLOBAL.
//
// Loaded alone, each library gets the first definition of a symbol among itself and its
// dependencies. There is a clash where two of them would get different files' definitions, since
// together they get only the first. So a dependency that both use is no clash.
#pragma once

#include <string>
#include <vector>

#include "cli/load.h"
#include "cli/symbols.h"

namespace elfspace::cli {

struct Rival {
  std::string path;
  std::string library;  // the one on the command line that brings it in
  Symbol symbol;        // empty in a clash of sonames
};

struct Clash {
  std::string name;
  std::vector<Rival> rivals;  // the winner first
};

struct Clashes {
  std::vector<Clash> sonames;  // one needed name, several files
  std::vector<Clash> symbols;
};

Clashes find_clashes(const std::vector<Load>& loads);

}  // namespace elfspace::cli
