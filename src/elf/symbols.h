// The dynamic symbol table, and finding a definition in it by name and version.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "elf/dynamic.h"
#include "elf/layout.h"
#include "elf/versions.h"

namespace elfspace::elf {

// h = h * 33 + c, four bytes at a time so that the multiplications overlap.
inline uint32_t gnu_hash(std::string_view name) {
  const auto* byte = reinterpret_cast<const uint8_t*>(name.data());
  size_t left = name.size();
  uint32_t hash = 5381;
  for (; left >= 4; left -= 4, byte += 4) {
    hash = (hash * 1185921) + (byte[0] * 35937U) + (byte[1] * 1089U) + (byte[2] * 33U) + byte[3];
  }
  for (; left > 0; --left, ++byte) hash = (hash * 33) + *byte;
  return hash;
}

// What is being looked for.
struct Query {
  Query() = default;
  // `symbol_name` must end with a NUL.
  explicit Query(std::string_view symbol_name, const Version* wanted = nullptr)
      : name{symbol_name}, hash{gnu_hash(symbol_name)}, version{wanted} {}

  [[nodiscard]] const char* c_name() const { return name.data(); }

  std::string_view name;
  uint32_t hash = 0;
  const Version* version = nullptr;
  // Without a version, dlsym takes the default one, and a relocation the oldest.
  bool newest = false;
  // A program's PLT entry may stand as a function's address, but not as the target of a call.
  bool accept_plt_entry = false;
};

inline uint8_t type_of(const Elf64_Sym& symbol) { return ELF64_ST_TYPE(symbol.st_info); }
inline uint8_t binding_of(const Elf64_Sym& symbol) { return ELF64_ST_BIND(symbol.st_info); }

// Whether other objects can bind to it.
bool is_exported(const Elf64_Sym& symbol);

// The file does not say how many symbols there are, so every access is checked against the room
// that the tables have in their segments.
class SymbolTable {
 public:
  static Result<SymbolTable> read(const Layout& layout, const DynamicTable& dynamic);

  [[nodiscard]] const Elf64_Sym* find(const Query& query) const {
    return may_define(query.hash) ? search(query) : nullptr;
  }

  // Null if the index is out of range.
  [[nodiscard]] const Elf64_Sym* at(uint64_t index) const {
    return index < symbols_.size() ? &symbols_[index] : nullptr;
  }
  [[nodiscard]] uint32_t index_of(const Elf64_Sym& symbol) const {
    return static_cast<uint32_t>(&symbol - symbols_.data());
  }
  // Null if the name lies outside the string table.
  [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const {
    return strings_.at(symbol.st_name);
  }
  [[nodiscard]] const Version* version_of(const Elf64_Sym& symbol) const {
    return version_entries_.empty() ? nullptr : versions_.at(version_entries_[index_of(symbol)]);
  }
  [[nodiscard]] const VersionTable& versions() const { return versions_; }

  // The symbols that the hash table covers. Takes time in proportion to the buckets.
  [[nodiscard]] std::span<const Elf64_Sym> hashed() const;
  // A guess at their number, at no cost.
  [[nodiscard]] size_t rough_count() const { return 2 * buckets_.size(); }

  // The upper 31 bits of the symbol's gnu_hash(), where the file has them ready.
  [[nodiscard]] std::optional<uint32_t> stored_hash(uint32_t index) const {
    if (!gnu_ || index - first_hashed_ >= chains_.size()) return std::nullopt;
    return chains_[index - first_hashed_] >> 1;
  }

  // False if no symbol has this stored hash.
  [[nodiscard]] bool may_define_stored(uint32_t hash) const {
    return may_define(hash << 1) || may_define((hash << 1) | 1);
  }

  // The exported symbol that holds `address`, as dladdr() picks it, or null.
  [[nodiscard]] const Elf64_Sym* around(Vaddr address) const;

 private:
  class Match;

  [[nodiscard]] bool may_define(uint32_t hash) const {
    const uint64_t word = bloom_[(hash / 64) & bloom_mask_];
    return ((word >> (hash % 64)) & (word >> ((hash >> bloom_shift_) % 64)) & 1) != 0;
  }
  [[nodiscard]] const Elf64_Sym* search(const Query& query) const;
  Status read_gnu_hash(const Layout& layout, Vaddr address);
  Status read_sysv_hash(const Layout& layout, Vaddr address);

  // Stands in for the Bloom filter that only DT_GNU_HASH has.
  static constexpr uint64_t all_may_match = ~uint64_t{0};

  const uint64_t* bloom_ = &all_may_match;
  uint32_t bloom_mask_ = 0;
  uint32_t bloom_shift_ = 0;
  uint32_t first_hashed_ = 0;
  bool gnu_ = false;
  std::span<const uint32_t> buckets_;
  std::span<const uint32_t> chains_;  // never longer than the symbols that they stand for
  std::span<const Elf64_Sym> symbols_;
  std::span<const uint16_t> version_entries_;  // none, or one for each of `symbols_`
  StringTable strings_;
  VersionTable versions_;
};

}  // namespace elfspace::elf
