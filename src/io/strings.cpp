#include "io/strings.hpp"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

namespace lacuna::detail {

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

std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return {};
  std::string text(2 * bytes.size(), '\0');
  char* from = const_cast<char*>(bytes.data());  // iconv does not write there
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) return {};
  text.resize(text.size() - room);
  return text;
}

std::string as_utf8(std::string_view bytes) {
  const bool is_ascii =
      std::all_of(bytes.begin(), bytes.end(), [](char c) { return (c & 0x80) == 0; });
  if (is_ascii || to_utf8(bytes, "UTF-8")) return std::string(bytes);
  return to_utf8(bytes, "ISO-8859-1").value_or("?");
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
  std::size_t kept = std::min(bytes.size(), most);
  while (kept > 0 && kept < bytes.size() && (bytes[kept] & 0xc0) == 0x80)
    --kept;  // whole characters
  return "'" + printable(bytes.substr(0, kept)) + (kept < bytes.size() ? "...'" : "'");
}

}  // namespace lacuna::detail
