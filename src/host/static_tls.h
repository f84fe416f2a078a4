// Room in glibc's static TLS, which only glibc can initialise in every thread.
//
// It is had by loading a carrier: a tiny generated library with the wanted TLS segment and one
// initial-exec relocation. The whole process has about 1,700 spare bytes, so we take few.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/result.h"

namespace elfspace::host {

struct Carrier;

class StaticTls {
 public:
  // How far our total may rise: `modest` where the code could be rewritten instead.
  enum class Budget : uint16_t { modest = 320, last_resort = 800 };

  struct Contents {
    std::vector<std::byte> image;
    size_t size;
    size_t alignment;
  };

  static bool has_room(size_t size, size_t alignment, Budget budget);
  // Asks glibc, so no lock of ours may be held.
  static Result<StaticTls> allocate(const Contents& contents, Budget budget);

  // Gives glibc back what it can take, which is only its most recent allocation. Asks glibc too.
  static void return_unused();

  // From the thread pointer.
  [[nodiscard]] ptrdiff_t offset() const;

 private:
  struct MarkUnused {
    void operator()(Carrier* carrier) const;
  };
  std::unique_ptr<Carrier, MarkUnused> carrier_;
};

}  // namespace elfspace::host
