#pragma once

#include "io/points/source.hpp"
#include "io/points/text_fields.hpp"

namespace lacuna::detail::points {

/// Of two that do equally well, the first is taken.
constexpr std::string_view delimiters = ";|\t, ";

/// What the first lines of a text file show of its table.
struct TextLayout {
  char delimiter = ' ';
  std::size_t typical_fields = 0;  ///< with empty ones at the end
  std::vector<bool> is_numeric;    ///< for each column
  bool starts_with_names = false;  ///< the first column has words
  bool starts_with_ids = false;    ///< it has words, or counts the rows
  bool starts_with_keys = false;   ///< it has words or whole numbers, or rises as times do
  std::vector<std::string> names;  ///< all empty without a header
  bool is_named_in_full = false;
  std::string_view header;  ///< its line, which joined files repeat
  std::optional<std::uint64_t> promised_rows;
  std::int64_t count_line = 0;
  std::int64_t first_line = 0;  ///< of points

  [[nodiscard]] std::size_t columns() const { return is_numeric.size(); }
  /// Empty fields at the end do not count.
  [[nodiscard]] bool fits(const Words& fields) const {
    return filled(fields) <= columns() && columns() <= fields.size();
  }
  /// Whether they are a name and numbers, as the rows are, even if one is damaged.
  [[nodiscard]] bool has_named_row(const Words& fields) const;
};

TextLayout find_layout(const Source& source, std::string_view text);

struct TextLine {
  std::string_view text;  ///< of a comment, after its mark
  std::int64_t number;
  bool is_comment;
};

/// The names in a line, if x, y and z are among them and it is not a sentence. Otherwise none.
std::vector<std::string> names_with_axes(std::string_view line, char likely_delimiter);

/// Sets the names from the lines before the points, if one of them is a header.
void find_header(const Source& source, const std::vector<TextLine>& preamble, TextLayout& layout);

}  // namespace lacuna::detail::points
