#pragma once

#include <optional>
#include <string>
#include <string_view>

/// Text that comes from files, whatever the locale.
namespace lacuna::detail {

std::string lower_case(std::string_view text);

inline bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

/// Whether `path` ends so, in any letter case.
bool has_extension(std::string_view path, std::string_view extension);

/// From an encoding that iconv knows. Nothing if the bytes are not valid in it.
std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding);

/// Bytes that are not UTF-8 are taken as Latin-1.
std::string as_utf8(std::string_view bytes);

/// With control characters written as \xNN, so that a file cannot drive the terminal.
std::string printable(std::string_view bytes);

/// For a message: printable, shortened, and in quotes.
std::string excerpt(std::string_view bytes);

}  // namespace lacuna::detail
