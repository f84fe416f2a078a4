// The dynamic table, and the string table that it points into.
#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "elf/layout.h"

namespace elfspace::elf {

// Spelled out, as older C libraries lack the names.
constexpr int64_t dt_relrsz = 35;
constexpr int64_t dt_relr = 36;
constexpr int64_t dt_relrent = 37;

// Ends with a NUL, so every offset inside it starts a C string.
class StringTable {
 public:
  StringTable() = default;
  explicit StringTable(std::span<const char> text) : text_{text} {}

  // Null if the offset lies outside.
  [[nodiscard]] const char* at(uint64_t offset) const {
    return offset < text_.size() ? &text_[offset] : nullptr;
  }

  [[nodiscard]] bool equals(uint64_t offset, std::string_view string) const {
    return offset < text_.size() && string.size() < text_.size() - offset &&
           text_[offset + string.size()] == '\0' &&
           same_bytes(&text_[offset], string.data(), string.size());
  }

 private:
  std::span<const char> text_;
};

class DynamicTable {
 public:
  // `bias` is zero for a file. In a loaded object glibc has added it to some entries.
  static Result<DynamicTable> read(const Layout& layout, uintptr_t bias);

  // Whether glibc adds the bias to this entry in place, as code that reads _DYNAMIC expects.
  static bool is_biased_when_loaded(int64_t tag);

  [[nodiscard]] std::span<const Elf64_Dyn> entries() const { return entries_; }
  [[nodiscard]] const StringTable& strings() const { return strings_; }

  [[nodiscard]] bool has(int64_t tag) const { return find(tag) != nullptr; }
  // Zero if the entry is absent.
  [[nodiscard]] uint64_t value(int64_t tag) const;
  [[nodiscard]] Vaddr address(int64_t tag) const;
  // For DT_SONAME, DT_RPATH and DT_RUNPATH.
  [[nodiscard]] std::optional<std::string_view> string(int64_t tag) const;

 private:
  [[nodiscard]] const Elf64_Dyn* find(int64_t tag) const;
  [[nodiscard]] Status read_strings(const Layout& layout);

  std::span<const Elf64_Dyn> entries_;
  // The last entry of each tag that the loader reads, plus one; see slot_of().
  std::array<uint32_t, 56> positions_{};
  StringTable strings_;
  uintptr_t bias_ = 0;
};

}  // namespace elfspace::elf
