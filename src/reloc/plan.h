// Binding plans: which definition each symbol of a load got, for later copies to replay.
//
// A plan holds positions and indices, never addresses. It is a pure function of its key, which
// lists everything that the lookups depended on, so it cannot go stale: other inputs are another
// key.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace elfspace::reloc {

struct Choice {
  static constexpr uint16_t undecided = 0;
  static constexpr uint16_t nowhere = 1;
  static constexpr uint16_t first_position = 2;

  uint16_t provider = undecided;  // or `nowhere`, or `first_position` plus a position in the scope
  uint16_t stand_in = 0;          // the loader's number for a function that it replaces, or 0
  uint32_t symbol = 0;            // in the provider's table
};

struct Plan {
  std::vector<uint64_t> key;
  // For each new library, by symbol index.
  std::vector<std::vector<Choice>> choices;
};

// Null if there is none.
std::shared_ptr<const Plan> recall_plan(const std::vector<uint64_t>& key);

// Drops the least recently used plans to stay within a bound on their number and size.
void remember_plan(Plan plan);

}  // namespace elfspace::reloc
