#pragma once

#include <string>
#include <string_view>
#include <vector>

/// The small text files that people write by hand or save from a spreadsheet.
namespace lacuna::segment {

/// With "\n" after each line, and without a byte order mark. Throws FileError.
std::string read_plain_text(const char* operation, const std::string& path);

struct TextLine {
  std::size_t number;  ///< from 1
  std::string text;
};

/// Trimmed, and without the delimiters of empty cells at their ends. Lines that are then empty or
/// start with '#' are left out.
std::vector<TextLine> read_text_lines(const char* operation, const std::string& path);

/// Trimmed, and taken out of any quotes around it.
std::string unquoted(std::string_view cell);

}  // namespace lacuna::segment
