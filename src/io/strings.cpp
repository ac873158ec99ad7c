#include "io/strings.hpp"

#include <array>

namespace lacuna::detail {
namespace {

/// The length of the UTF-8 sequence that starts the bytes, or 0 if it is not valid.
std::size_t sequence_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc0 || lead > 0xf4 || bytes.size() < length) return 0;
  char32_t code = lead & (0x7f >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  constexpr std::array<char32_t, 3> least = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= least[length - 2] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

bool has_extension(std::string_view path, std::string_view extension) {
  return path.size() >= extension.size() &&
         lower_case(path.substr(path.size() - extension.size())) == extension;
}

void append_utf8(std::string& text, char32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<char32_t, 4> lead = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(lead[more] | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

std::string as_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = sequence_length(bytes);
    if (length == 0) append_utf8(text, static_cast<unsigned char>(bytes.front()));
    text += bytes.substr(0, length);
    bytes.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

std::string printable(std::string_view bytes) {
  const std::string text = as_utf8(bytes);
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_high_control = text[i] == '\xc2' && (text[i + 1] & 0xe0) == 0x80;
    const auto code = static_cast<unsigned char>(text[is_high_control ? ++i : i]);
    if (code < 0x20 || code == 0x7f || is_high_control) {
      constexpr std::string_view digits = "0123456789abcdef";
      safe += {'\\', 'x', digits[code / 16], digits[code % 16]};
    } else {
      safe += text[i];
    }
  }
  return safe;
}

std::string excerpt(std::string_view bytes) {
  constexpr std::size_t most = 60;
  return "'" + printable(bytes.substr(0, most)) + (bytes.size() > most ? "...'" : "'");
}

}  // namespace lacuna::detail
