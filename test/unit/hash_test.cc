#include <random>
#include <string>

#include "catch.hpp"
#include "elf/symbols.h"

TEST_CASE("the word-wise hash and comparison agree with their definitions at every length") {
  std::mt19937 random{1};
  std::string name;
  for (uint32_t expected = 5381; name.size() < 100;) {
    CHECK(elfspace::elf::gnu_hash(name) == expected);
    for (size_t at = 0; at < name.size(); ++at) {
      std::string other = name;
      REQUIRE(elfspace::same_bytes(name.data(), other.data(), name.size()));
      ++other[at];
      REQUIRE_FALSE(elfspace::same_bytes(name.data(), other.data(), name.size()));
    }
    const auto byte = static_cast<uint8_t>(name.size() < 20 ? 255 : 1 + (random() % 255));
    name += static_cast<char>(byte);
    expected = (expected * 33) + byte;
  }
}
