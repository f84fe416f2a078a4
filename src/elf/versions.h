// Symbol versions: those that an object defines, and those that it needs of others.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "elf/dynamic.h"
#include "elf/layout.h"

namespace elfspace::elf {

struct Version {
  const char* name = nullptr;  // null for "no version"
  const char* file = nullptr;  // the library that it is needed of; null for a definition
  bool weak = false;           // that library may lack it
  bool exact = false;          // an unversioned definition will not do
};

class VersionTable {
 public:
  static Result<VersionTable> read(const Layout& layout, const DynamicTable& dynamic);

  // The version that a DT_VERSYM entry stands for, or null.
  [[nodiscard]] const Version* at(uint16_t entry) const {
    const size_t index = entry & ~hidden_bit;
    return index < versions_.size() && versions_[index].name != nullptr ? &versions_[index]
                                                                        : nullptr;
  }

  // By index, with gaps whose `name` is null.
  [[nodiscard]] std::span<const Version> all() const { return versions_; }
  [[nodiscard]] bool has_definitions() const { return base_name_ != nullptr; }
  [[nodiscard]] bool defines(std::string_view name) const;
  [[nodiscard]] bool mentions(std::string_view name) const;

  // In a DT_VERSYM entry: this is not the symbol's default version.
  static constexpr uint16_t hidden_bit = 0x8000;

 private:
  Status read_definitions(Bytes bytes, const StringTable& strings);
  Status read_needs(Bytes bytes, const StringTable& strings);
  Status add(uint16_t index, const Version& version);

  std::vector<Version> versions_;
  const char* base_name_ = nullptr;
  size_t added_ = 0;
};

}  // namespace elfspace::elf
