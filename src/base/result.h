// Failures are values. Only std::bad_alloc travels as an exception, and the C API catches it.
#pragma once

#include <elfspace/elfspace.h>

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "base/text.h"

namespace elfspace::inline base {

// The low layers put just the cause in `message`; the loader adds the file and who needed it.
struct Failure {
  elfspace_error code;
  std::string message;
};

[[gnu::cold, gnu::noinline]] Failure fail(elfspace_error code, const auto&... parts) {
  return {code, concat(parts...)};
}

Failure damaged(const auto&... parts) { return fail(ELFSPACE_ERROR_DAMAGED, parts...); }

class [[nodiscard]] Status {
 public:
  Status() = default;
  [[gnu::cold, gnu::noinline]] Status(Failure failure)
      : failure_{std::make_unique<Failure>(std::move(failure))} {}

  explicit operator bool() const { return failure_ == nullptr; }
  [[nodiscard]] Failure& failure() const { return *failure_; }
  void take() const {}

 private:
  std::unique_ptr<Failure> failure_;
};

// A T, or why there is none. T must have a default value.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_{std::move(value)} {}
  Result(Failure failure) : status_{std::move(failure)} {}

  explicit operator bool() const { return static_cast<bool>(status_); }
  [[nodiscard]] Failure& failure() const { return status_.failure(); }
  T& operator*() { return value_; }
  T* operator->() { return &value_; }
  T take() { return std::move(value_); }

 private:
  T value_{};
  Status status_;
};

}  // namespace elfspace::inline base

// The value of a Result or Status; on failure, returns that from the enclosing function.
#define TRY(...)                                                        \
  __extension__({                                                       \
    auto&& tried = (__VA_ARGS__);                                       \
    if (__builtin_expect(!tried, 0)) return std::move(tried.failure()); \
    tried.take();                                                       \
  })
