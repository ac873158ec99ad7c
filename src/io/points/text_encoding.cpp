#include "io/points/readers.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

using namespace std::string_view_literals;

/// By the byte order mark, or by the zero beside a first letter. Null for one byte a character.
const char* wide_encoding(std::string_view start) {
  if (starts_with(start, "\xff\xfe\0\0"sv) || starts_with(start, "\0\0\xfe\xff"sv)) return "UTF-32";
  if (starts_with(start, "\xff\xfe") || starts_with(start, "\xfe\xff")) return "UTF-16";
  if (start.size() < 2 || (start[0] == '\0') == (start[1] == '\0')) return nullptr;
  return start[0] == '\0' ? "UTF-16BE" : "UTF-16LE";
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
  const char* const encoding = wide_encoding(start);
  if (encoding == nullptr) refuse_zeros(start);
  std::string text = source.read(0, source.size());
  if (encoding != nullptr) {
    std::optional<std::string> narrow = to_utf8(text, encoding);
    if (!narrow) source.refuse("starts as ", encoding, " text, but is cut short or damaged");
    text = std::move(*narrow);
  }
  refuse_zeros(text);
  make_plain(text);
  return text;
}

}  // namespace lacuna::detail::points
