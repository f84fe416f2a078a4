// Building messages.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace elfspace::inline base {

// A number to print as 0x...
struct Hex {
  uint64_t value;
};

template <std::integral Number>
void append_digits(std::string& out, Number number, int radix) {
  std::array<char, 24> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number, radix).ptr);
}

inline void append(std::string& out, std::string_view text) { out += text; }

inline void append(std::string& out, Hex number) { append_digits(out += "0x", number.value, 16); }

void append(std::string& out, std::integral auto number) { append_digits(out, number, 10); }

std::string concat(const auto&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

inline std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

inline std::string_view folder_name(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return path.substr(0, slash == 0 ? 1 : slash);
}

}  // namespace elfspace::inline base
