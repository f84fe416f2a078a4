// Small numbers for objects, the lowest free one first.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace elfspace::tls {

template <class T, class Allocator = std::allocator<T*>>
class SlotTable {
 public:
  size_t add(T& object) {
    while (lowest_free_ < slots_.size() && slots_[lowest_free_] != nullptr) ++lowest_free_;
    if (lowest_free_ == slots_.size()) slots_.push_back(nullptr);
    slots_[lowest_free_] = &object;
    return lowest_free_++;
  }

  void remove(size_t index) {
    slots_[index] = nullptr;
    lowest_free_ = std::min(lowest_free_, index);
  }

  [[nodiscard]] T* at(size_t index) const {
    return index < slots_.size() ? slots_[index] : nullptr;
  }

 private:
  std::vector<T*, Allocator> slots_;
  size_t lowest_free_ = 0;
};

}  // namespace elfspace::tls
