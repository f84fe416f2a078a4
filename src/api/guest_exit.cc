// A guest's static destructors. glibc lists them under a lock that fork() does not take, so a child
// forked at the wrong moment could never construct or close a library.
#include <cxxabi.h>

#include "api/stand_ins.h"
#include "base/lock.h"

namespace elfspace::api {
namespace {

int guest_atexit(void (*destructor)(void*), void* object, void* dso_handle) {
  const ForkDelay delay;
  return abi::__cxa_atexit(destructor, object, dso_handle);
}

void guest_finalize(void* dso_handle) {
  const ForkDelay delay;
  abi::__cxa_finalize(dso_handle);
}

}  // namespace

void add_guest_exit(std::vector<StandIn>& all) {
  all.push_back(stand_in("__cxa_atexit", guest_atexit));
  all.push_back(stand_in("__cxa_finalize", guest_finalize));
}

}  // namespace elfspace::api
