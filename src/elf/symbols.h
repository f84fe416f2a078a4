// The dynamic symbol table, and finding a definition in it by name and version.
#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "elf/dynamic.h"
#include "elf/layout.h"
#include "elf/versions.h"

namespace elfspace::elf {

// h = h * 33 + c over the bytes, from 5381. Eight bytes at a time are folded within one word.
inline uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  if (name.size() < sizeof(uint64_t)) {
    for (const char letter : name) hash = (hash * 33) + static_cast<uint8_t>(letter);
    return hash;
  }
  static constexpr auto powers = [] {
    std::array<uint32_t, 9> table{1};
    for (size_t i = 1; i < table.size(); ++i) table[i] = table[i - 1] * 33;
    return table;
  }();
  const auto fold = [](uint64_t bytes) {
    constexpr uint64_t low_bytes = 0x00ff00ff00ff00ff;
    constexpr uint64_t low_pairs = 0x0000ffff0000ffff;
    const uint64_t pairs = ((bytes & low_bytes) * powers[1]) + ((bytes >> 8) & low_bytes);
    const uint64_t quads = ((pairs & low_pairs) * powers[2]) + ((pairs >> 16) & low_pairs);
    return (static_cast<uint32_t>(quads) * powers[4]) + static_cast<uint32_t>(quads >> 32);
  };
  size_t left = name.size();
  const char* end = name.data() + left;
  for (; left > 8; left -= 8)
    hash = (hash * powers[8]) + fold(load_unaligned<uint64_t>(end - left));
  // The last word overlaps the one before; leading zeros add nothing.
  const uint64_t unseen = ~uint64_t{0} << (8 * (8 - left));
  return (hash * powers[left]) + fold(load_unaligned<uint64_t>(end - 8) & unseen);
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

  // Hints that the symbol, or its name, is about to be read. gcc drops a call that only does that.
  [[gnu::always_inline]] void prefetch(uint32_t index) const {
    if (index >= symbols_.size()) return;
    __builtin_prefetch(&symbols_[index].st_name);
    __builtin_prefetch(&symbols_[index].st_value);  // which may lie in the next cache line
    if (index - first_hashed_ < chains_.size()) __builtin_prefetch(&chains_[index - first_hashed_]);
  }
  [[gnu::always_inline]] void prefetch_name(const Elf64_Sym& symbol) const {
    __builtin_prefetch(name_of(symbol));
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
