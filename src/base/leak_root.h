// LeakSanitizer, if the host has it, looks for pointers in the heap and in the host's data. These
// add memory that we mapped ourselves.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/utility.h"

extern "C" [[gnu::weak]] void __lsan_register_root_region(const void*, size_t);
extern "C" [[gnu::weak]] void __lsan_unregister_root_region(const void*, size_t);

namespace elfspace::inline base {

inline void add_leak_root(uintptr_t start, size_t size) {
  if (&__lsan_register_root_region != nullptr) __lsan_register_root_region(to_pointer(start), size);
}

inline void remove_leak_root(uintptr_t start, size_t size) {
  if (&__lsan_unregister_root_region != nullptr) {
    __lsan_unregister_root_region(to_pointer(start), size);
  }
}

}  // namespace elfspace::inline base
