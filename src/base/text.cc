#include "base/text.h"

#include <array>
#include <charconv>

namespace elfspace::inline base {

void Piece::append_to(std::string& out) const {
  if (form_ == Form::text) {
    out += text_;
    return;
  }
  std::array<char, 24> digits{};
  char* first = digits.data();
  char* last = first + digits.size();
  if (form_ == Form::hex) out += "0x";
  out.append(first, form_ == Form::negative
                        ? std::to_chars(first, last, static_cast<int64_t>(number_)).ptr
                        : std::to_chars(first, last, number_, form_ == Form::hex ? 16 : 10).ptr);
}

std::string join_pieces(std::initializer_list<Piece> pieces) {
  size_t size = 0;
  for (const Piece& piece : pieces) size += piece.text_size();
  std::string out;
  out.reserve(size);
  for (const Piece& piece : pieces) piece.append_to(out);
  return out;
}

}  // namespace elfspace::inline base
