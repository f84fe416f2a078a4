// Binding plans: which definition each symbol of a load got, for later copies to replay.
//
// A plan holds no address of a guest's. It is a pure function of its key, which lists everything
// that the lookups depended on, so it cannot go stale: other inputs are another key.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace elfspace::reloc {

// The answer to one request of the relocator's, which makes the same ones for every copy.
struct Choice {
  static constexpr uint16_t nowhere = 0xffff;

  enum class Shortcut : uint8_t {
    none,
    biased,   // the address is the provider's bias plus `offset`
    absolute  // it is `offset`, which is in the host
  };

  uint64_t offset = 0;
  uint32_t symbol = 0;          // in the provider's table
  uint16_t provider = nowhere;  // a position in the scope
  uint8_t stand_in = 0;         // the loader's number for a function that it replaces, or 0
  Shortcut shortcut = Shortcut::none;
};

struct Plan {
  struct Library {
    std::vector<Choice> choices;
    std::vector<uint16_t> providers;  // in the order that it first bound to them
  };
  std::vector<uint64_t> key;
  std::vector<Library> libraries;
};

// Null if there is none.
std::shared_ptr<const Plan> recall_plan(const std::vector<uint64_t>& key);

// Drops the least recently used plans to stay within a bound on their number and size.
void remember_plan(Plan plan);

}  // namespace elfspace::reloc
