// Reasons, other than handles and dependencies, for which a library must stay.
#pragma once

#include <cstddef>
#include <cstdint>

namespace elfspace::inline base {

enum class Hold : uint8_t {
  // These delay its finalisers.
  opening,     // its constructors, or those of its dependencies, are running
  destructor,  // a thread_local destructor has yet to run
  link,        // another namespace uses it
  // These delay only the unmapping, since a finaliser may be what ends them.
  thread,
  exception,
  key_destructor,
};
constexpr size_t hold_kinds = 6;

class Holdable {
 public:
  virtual void hold(Hold reason) = 0;
  // May unload the library. Call it without the state lock, and not from the library's own code.
  virtual void release(Hold reason) = 0;

 protected:
  ~Holdable() = default;
};

}  // namespace elfspace::inline base
