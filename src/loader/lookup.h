// Lookups in a loaded namespace: dlsym() and lazy calls.
//
// They take no lock, except to record a library's first binding to one that it does not need, a
// unique symbol, or a thunk.
#pragma once

#include <optional>

#include "base/result.h"
#include "elf/symbols.h"
#include "loader/module.h"
#include "loader/rules.h"
#include "reloc/symbolic.h"

namespace elfspace::loader {

// In each, `caller` is the guest that asks, or null for the host. No definition is an absent value.

// In a library and its dependencies, or for a namespace's own handle in its global scope.
Result<reloc::Value> find_by_handle(const Handle& handle, const elf::Query& query, Module* caller);

// The common cases of that, with nothing in their way: the address of a guest's ordinary symbol,
// null for no definition, or else nothing.
inline std::optional<void*> find_quickly(const Handle& handle, const elf::Query& query) {
  const Scope* scope = handle.module != nullptr ? handle.module->own_scope.load() : nullptr;
  if (scope == nullptr) return std::nullopt;
  for (const Module* module : *scope) {
    const Provider& provider = module->provider;
    const Elf64_Sym* symbol = provider.object->symbols.find(query);
    if (symbol == nullptr) continue;
    if (provider.host != nullptr || !is_plain(*symbol)) return std::nullopt;
    return to_pointer(provider.bias + symbol->st_value);
  }
  return nullptr;
}

// As a relocation of the caller's would: RTLD_DEFAULT.
Result<reloc::Value> find_default(Module& caller, const elf::Query& query);

// After the caller, in the scope that it was loaded with: RTLD_NEXT.
Result<reloc::Value> find_next(Module& caller, const elf::Query& query);

// The address that a present value stands for on this thread.
void* resolve(const reloc::Value& value);

}  // namespace elfspace::loader
