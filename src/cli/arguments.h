// The command line.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cli/load.h"

namespace elfspace::cli {

enum class Subcommand { tree, check, why, clashes, run };

struct Arguments {
  Subcommand subcommand{};
  std::vector<std::string> libraries;
  std::string symbol;
  std::vector<std::string> command;
  LoadSettings settings;
  bool json = false;
  bool graphviz = false;
  std::string colour = "auto";
};

// Returns an exit status instead if it has dealt with the line itself: help, version, wrong usage.
std::variant<Arguments, int> parse_arguments(int argc, char** argv);

}  // namespace elfspace::cli
