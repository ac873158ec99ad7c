#include "io/points/readers.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

using namespace std::string_view_literals;

/// The width and byte order of the characters. Without a byte order mark, zeros give them away.
NumberType unit_of(std::string_view start) {
  if (starts_with(start, "\xff\xfe\0\0"sv)) return {'u', 4, false};
  if (starts_with(start, "\0\0\xfe\xff"sv)) return {'u', 4, true};
  if (starts_with(start, "\xff\xfe")) return {'u', 2, false};
  if (starts_with(start, "\xfe\xff")) return {'u', 2, true};
  std::array<std::size_t, 2> zeros = {};
  for (std::size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  return {'u', more > start.size() / 4 && fewer <= more / 16 ? 2U : 1U, zeros[0] > zeros[1]};
}

std::string widened_to_utf8(const Source& source, std::string_view bytes, NumberType unit) {
  if (bytes.size() % unit.bytes != 0)
    source.refuse("is UTF-", 8 * unit.bytes, " that is cut short inside a character");
  std::string text;
  text.reserve(bytes.size() / unit.bytes);
  const auto code_at = [&](std::size_t at) {
    return at < bytes.size() ? static_cast<char32_t>(unit.decode(&bytes[at])) : 0;
  };
  for (std::size_t at = 0; at < bytes.size(); at += unit.bytes) {
    char32_t code = code_at(at);
    if (code >> 10 == 0x36 && code_at(at + unit.bytes) >> 10 == 0x37)
      code = 0x10000 + ((code & 0x3ff) << 10 | (code_at(at += unit.bytes) & 0x3ff));
    append_utf8(text, code >> 11 == 0x1b || code > 0x10ffff ? 0xfffd : code);
  }
  return text;
}

bool has_three_digits(std::string_view rest) {
  return std::min(rest.substr(0, 4).find_first_not_of("0123456789"), rest.size()) == 3;
}

/// Byte order marks, which joined files have in their middle too, and what word processors put in
/// place of a space or a minus.
void make_plain(std::string& text) {
  // Where something else lies between the values, a space that must not break groups digits.
  const std::string_view space = text.find_first_of(";\t") == std::string::npos ? " " : "";
  const std::array<std::pair<std::string_view, std::string_view>, 4> replacements = {
      {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", space}, {"\xe2\x80\xaf", space}, {"\xe2\x88\x92", "-"}}};
  std::size_t kept = 0;
  for (std::size_t at = 0; at < text.size();) {
    std::string_view piece(&text[at], 1);
    std::size_t used = 1;
    for (std::size_t i = 0; (text[at] & 0x80) != 0 && i < replacements.size(); ++i) {
      if (!starts_with(std::string_view(text).substr(at), replacements[i].first)) continue;
      used = replacements[i].first.size();
      piece = replacements[i].second;
      const bool is_space = replacements[i].first[0] != '\xef' && piece.empty();
      if (is_space && !has_three_digits(std::string_view(text).substr(at + used))) piece = " ";
    }
    if (!piece.empty()) text[kept++] = piece.front();
    at += used;
  }
  text.resize(kept);
  if (!text.empty() && text.back() == '\x1a') text.pop_back();  // DOS's end of file
}

}  // namespace

std::string read_decoded(Source& source) {
  const auto refuse_zeros = [&](const std::string& text) {
    if (text.find('\0') != std::string::npos)
      source.refuse("has zero bytes, expected text; if it holds raw values, name it .bin");
  };
  const std::string start = source.read(0, 4096);
  const NumberType unit = unit_of(start);
  if (unit.bytes == 1) refuse_zeros(start);
  std::string text = source.read(0, source.size());
  if (unit.bytes > 1) text = widened_to_utf8(source, text, unit);
  refuse_zeros(text);
  make_plain(text);
  return text;
}

}  // namespace lacuna::detail::points
