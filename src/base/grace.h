// Deferred freeing, so that readers need no lock.
//
// A reader holds a ReadGuard while it follows shared pointers. A writer unlinks an object, calls
// wait_for_readers(), and only then frees it.
#pragma once

#include <atomic>
#include <cstddef>

#include "base/utility.h"

namespace elfspace::inline base {

// Never blocks, nests, and is safe in a signal handler. Keep it short, and run no foreign code
// under it: unloading spins until it ends.
class ReadGuard : Pinned {
 public:
  ReadGuard();
  ~ReadGuard();

 private:
  std::atomic<size_t>* counter_;
};

// Returns once every ReadGuard that existed at the call has ended. A reader may take the state
// lock, so the caller must not hold it.
void wait_for_readers();

// For a forked child, whose other threads are gone.
void forget_readers();

}  // namespace elfspace::inline base
