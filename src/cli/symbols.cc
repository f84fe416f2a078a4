#include "cli/symbols.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>

#include "cli/elf_file.h"

namespace elfspace::cli {
namespace {

constexpr Elf64_Versym hidden_version = 0x8000;

// The `index`th `Entry` after the first `offset` bytes of a table, which need not be aligned.
template <typename Entry>
std::optional<Entry> read(std::string_view table, size_t index, size_t offset = 0) {
  if (offset > table.size() || index >= (table.size() - offset) / sizeof(Entry)) return {};
  Entry entry;
  std::memcpy(&entry, table.data() + offset + index * sizeof entry, sizeof entry);
  return entry;
}

std::string string_at(std::string_view strings, size_t offset) {
  if (offset >= strings.size()) return {};
  return std::string{strings.substr(offset, strings.find('\0', offset) - offset)};
}

// The bytes of the table that the dynamic entry `tag` points at; empty if there is none.
std::string_view dynamic_table(const ElfFile& file, Elf64_Sxword tag) {
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const std::string_view entries = file.bytes_at(segment.p_vaddr);
    for (size_t index = 0; const auto entry = read<Elf64_Dyn>(entries, index); ++index) {
      if (entry->d_tag == DT_NULL) break;
      if (entry->d_tag == tag) return file.bytes_at(entry->d_un.d_ptr);
    }
  }
  return {};
}

// Only a hash table knows where the symbols end: GNU's, with the chain of its highest bucket.
size_t count_symbols(const ElfFile& file) {
  struct Header {
    uint32_t buckets, first_symbol, bloom_words, bloom_shift;
  };
  const std::string_view table = dynamic_table(file, DT_GNU_HASH);
  const auto header = read<Header>(table, 0);
  if (!header) return read<uint32_t>(dynamic_table(file, DT_HASH), 1).value_or(0);

  const size_t buckets = sizeof(Header) + size_t{header->bloom_words} * sizeof(uint64_t);
  size_t last = 0;
  for (size_t index = 0; index < header->buckets; ++index) {
    const auto first = read<uint32_t>(table, index, buckets);
    if (!first) return 0;
    last = std::max<size_t>(last, *first);
  }
  if (last < header->first_symbol) return 0;
  const size_t chains = buckets + size_t{header->buckets} * sizeof(uint32_t);
  while ((read<uint32_t>(table, last - header->first_symbol, chains).value_or(1) & 1) == 0) ++last;
  return last + 1;
}

std::map<Elf64_Versym, std::string> version_names(const ElfFile& file, std::string_view strings) {
  std::map<Elf64_Versym, std::string> names;
  const std::string_view table = dynamic_table(file, DT_VERDEF);
  size_t offset = 0;
  while (const auto version = read<Elf64_Verdef>(table, 0, offset)) {
    const auto name = read<Elf64_Verdaux>(table, 0, offset + version->vd_aux);
    if (name && (version->vd_flags & VER_FLG_BASE) == 0) {
      names[version->vd_ndx] = string_at(strings, name->vda_name);
    }
    if (version->vd_next == 0) break;
    offset += version->vd_next;
  }
  return names;
}

std::string_view type_of(const Elf64_Sym& symbol) {
  switch (ELF64_ST_TYPE(symbol.st_info)) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
      return "function";
    case STT_OBJECT:
    case STT_COMMON:
      return "object";
    case STT_TLS:
      return "thread-local";
    default:
      return "other";
  }
}

std::string_view binding_of(const Elf64_Sym& symbol) {
  const int visibility = ELF64_ST_VISIBILITY(symbol.st_other);
  if (visibility == STV_HIDDEN || visibility == STV_INTERNAL) return "local";
  switch (ELF64_ST_BIND(symbol.st_info)) {
    case STB_GLOBAL:
      return "global";
    case STB_WEAK:
      return "weak";
    case STB_GNU_UNIQUE:
      return "unique";
    default:
      return "local";
  }
}

}  // namespace

std::vector<Symbol> exported_symbols(const std::string& path) {
  const auto file = ElfFile::open(path);
  if (!file) return {};
  const std::string_view table = dynamic_table(*file, DT_SYMTAB);
  const std::string_view strings = dynamic_table(*file, DT_STRTAB);
  const std::string_view versions = dynamic_table(*file, DT_VERSYM);
  auto names = version_names(*file, strings);

  std::vector<Symbol> symbols;
  const size_t count = count_symbols(*file);
  for (size_t index = 1; index < count; ++index) {
    const auto entry = read<Elf64_Sym>(table, index);
    if (!entry) break;
    if (entry->st_shndx == SHN_UNDEF || binding_of(*entry) == "local") continue;
    const Elf64_Versym version = read<Elf64_Versym>(versions, index).value_or(VER_NDX_GLOBAL);
    Symbol symbol{string_at(strings, entry->st_name), names[version & ~hidden_version],
                  (version & hidden_version) == 0, type_of(*entry), binding_of(*entry)};
    const bool only_marks_a_version = entry->st_shndx == SHN_ABS && symbol.name == symbol.version;
    if (!only_marks_a_version) symbols.push_back(std::move(symbol));
  }
  return symbols;
}

std::vector<Symbol> local_symbols(const std::string& path) {
  const auto file = ElfFile::open(path);
  const Section* table = file ? file->section(".symtab") : nullptr;
  if (table == nullptr) return {};

  std::vector<Symbol> symbols;
  Elf_Data* data = elf_getdata(table->handle, nullptr);
  GElf_Sym entry;
  for (int index = 1; gelf_getsym(data, index, &entry) != nullptr; ++index) {
    if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS) continue;
    const char* name = elf_strptr(file->handle(), table->header.sh_link, entry.st_name);
    if (name != nullptr && binding_of(entry) == "local") {
      symbols.push_back({name, "", false, type_of(entry), "local"});
    }
  }
  return symbols;
}

std::string demangle(const std::string& name) {
  // The demangler also takes types, and would turn a function called "i" into "int".
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain{
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free};
  return plain ? plain.get() : name;
}

}  // namespace elfspace::cli
