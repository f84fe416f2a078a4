#include "cli/run.h"

#include <elfspace/dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "cli/escape.h"

namespace elfspace::cli {
namespace {

int fail(int status, const std::string& message) {
  std::cerr << "elfspace: " << printable(message) << '\n';
  return status;
}

// The command's run path leads to the drop-in wherever the two have been moved together.
// Returns an empty path, with a message in dlerror(), if it does not.
std::filesystem::path find_dropin() {
  void* handle = dlopen(ELFSPACE_DROPIN_SONAME, RTLD_LAZY | RTLD_LOCAL);
  const link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0) return {};
  return std::filesystem::canonical(map->l_name);
}

void prepend(const char* variable, const std::string& value) {
  const char* rest = std::getenv(variable);
  const std::string joined = rest != nullptr && *rest != '\0' ? value + ":" + rest : value;
  setenv(variable, joined.c_str(), 1);
}

}  // namespace

int run_with_dropin(std::vector<std::string> command) {
  const std::filesystem::path dropin = find_dropin();
  if (dropin.empty()) return fail(125, dlerror());
  if (dropin.native().find(':') != std::string::npos) {
    return fail(125, dropin.native() + ": ld.so cannot preload from a path with a colon in it");
  }

  // LD_PRELOAD is split at spaces as well, but LD_LIBRARY_PATH is not.
  if (dropin.native().find(' ') != std::string::npos) {
    prepend("LD_LIBRARY_PATH", dropin.parent_path());
    prepend("LD_PRELOAD", dropin.filename());
  } else {
    prepend("LD_PRELOAD", dropin);
  }
  // ASan refuses to start behind a preloaded library, lest it hide malloc(). This one does not.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");

  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int cause = errno;
  return fail(cause == ENOENT ? 127 : 126, command[0] + ": " + std::strerror(cause));
}

}  // namespace elfspace::cli
