// The C++ API: two copies of one library, a namespace with an override, inspection and errors.
//
//   c++ -std=c++20 namespaces.cc $(pkg-config --cflags --libs elfspace) -o namespaces
#include <elfspace/elfspace.hpp>

#include <cstdint>
#include <cstdlib>
#include <iostream>

namespace {

constexpr const char* sqlite_soname = "libsqlite3.so.0";

void two_copies() {
  const elfspace::Library first{sqlite_soname};
  const elfspace::Library second{sqlite_soname};
  using HeapLimit = std::int64_t(std::int64_t);
  auto* first_limit = first.symbol<HeapLimit>("sqlite3_soft_heap_limit64");
  auto* second_limit = second.symbol<HeapLimit>("sqlite3_soft_heap_limit64");
  first_limit(1000);
  second_limit(2000);
  std::cout << "heap limits: " << first_limit(-1) << " and " << second_limit(-1) << '\n';
}

int allocations = 0;

void* counting_malloc(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}

void watched_copy() {
  const elfspace::Namespace watched{{
      .overrides = {{"malloc", reinterpret_cast<void*>(counting_malloc)}},
  }};
  const elfspace::Library sqlite = watched.open(sqlite_soname);
  sqlite.symbol<int()>("sqlite3_initialize")();
  sqlite.symbol<int()>("sqlite3_shutdown")();
  std::cout << "allocations to start SQLite: " << allocations << '\n';

  for (const elfspace::LibraryInfo& library : watched.libraries()) {
    std::cout << (library.sharing == ELFSPACE_PRIVATE ? "private: " : "shared:  ") << library.name
              << '\n';
  }
}

}  // namespace

int main() {
  two_copies();
  watched_copy();
  try {
    const elfspace::Library missing{"libmissing.so"};
  } catch (const elfspace::Error& error) {
    std::cout << "error: " << error.what() << '\n';
  }
}
