// The usual way to a hidden definition is dlsym(RTLD_NEXT), but the drop-in hides dlsym() too. So
// that one function is read from libc's own symbol table, and is then asked for the rest.
//
// Nothing here calls libc by name: a sanitizer that is still starting may have intercepted even
// strcmp().
#include "api/dropin/next.h"

#include <gnu/lib-names.h>

#include <cstdint>

namespace elfspace::dropin {
namespace {

bool same_text(const char* left, const char* right) {
  while (*left != '\0' && *left == *right) ++left, ++right;
  return *left == *right;
}

const Elf64_Dyn* find_tag(const link_map& object, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = object.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry;
  }
  return nullptr;
}

// ld.so adds the bias to the addresses of a dynamic table, unless the table is read-only.
template <typename Entry>
const Entry* table(const link_map& object, Elf64_Sxword tag) {
  const Elf64_Addr address = find_tag(object, tag)->d_un.d_ptr;
  return reinterpret_cast<const Entry*>(address < object.l_addr ? address + object.l_addr
                                                                : address);
}

bool is_libc(const link_map& object) {
  const Elf64_Dyn* soname = find_tag(object, DT_SONAME);
  return soname != nullptr &&
         same_text(table<char>(object, DT_STRTAB) + soname->d_un.d_val, LIBC_SO);
}

const link_map& find_libc() {
  const link_map* object = _r_debug.r_map;
  while (!is_libc(*object)) object = object->l_next;
  return *object;
}

uint32_t gnu_hash(const char* name) {
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

// libc defines every name that the drop-in hides, and all versions of one are the same function.
void* find_in_libc(const char* name) {
  struct HashHeader {
    uint32_t buckets, first_symbol, bloom_words, bloom_shift;
  };
  const link_map& libc = find_libc();
  const auto* header = table<HashHeader>(libc, DT_GNU_HASH);
  const auto* bloom = reinterpret_cast<const uint64_t*>(header + 1);
  const auto* buckets = reinterpret_cast<const uint32_t*>(bloom + header->bloom_words);
  const auto* strings = table<char>(libc, DT_STRTAB);

  const auto* symbol =
      table<Elf64_Sym>(libc, DT_SYMTAB) + buckets[gnu_hash(name) % header->buckets];
  while (!same_text(strings + symbol->st_name, name)) ++symbol;
  return reinterpret_cast<void*>(libc.l_addr + symbol->st_value);
}

}  // namespace

void* find_next(const char* name) {
  const auto glibc_dlsym = reinterpret_cast<void* (*)(void*, const char*)>(find_in_libc("dlsym"));
  if (void* next = glibc_dlsym(RTLD_NEXT, name)) return next;

  // The drop-in was loaded after libc. The failed lookup's message is not the program's to see.
  reinterpret_cast<char* (*)()>(find_in_libc("dlerror"))();
  return find_in_libc(name);
}

}  // namespace elfspace::dropin
