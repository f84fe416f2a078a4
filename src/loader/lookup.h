// Lookups in a loaded namespace: dlsym() and lazy calls.
//
// They take no lock, except to record a library's first binding to one that it does not need, a
// unique symbol, or a thunk.
#pragma once

#include "base/result.h"
#include "elf/symbols.h"
#include "loader/module.h"
#include "reloc/symbolic.h"

namespace elfspace::loader {

// In each, `caller` is the guest that asks, or null for the host. No definition is an absent value.

// In a library and its dependencies, or for a namespace's own handle in its global scope.
Result<reloc::Value> find_by_handle(const Handle& handle, const elf::Query& query, Module* caller);

// As a relocation of the caller's would: RTLD_DEFAULT.
Result<reloc::Value> find_default(Module& caller, const elf::Query& query);

// After the caller, in the scope that it was loaded with: RTLD_NEXT.
Result<reloc::Value> find_next(Module& caller, const elf::Query& query);

// The address that a present value stands for on this thread.
void* resolve(const reloc::Value& value);

}  // namespace elfspace::loader
