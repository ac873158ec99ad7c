#pragma once

#include "io/points/source.hpp"
#include "io/points/text_fields.hpp"

namespace lacuna::detail::points {

/// What the first lines of a text file show of its table.
struct TextLayout {
  char delimiter = ' ';
  std::vector<bool> is_numeric;    ///< for each column
  std::vector<std::string> names;  ///< likewise; all empty without a header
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
};

TextLayout find_layout(const Source& source, std::string_view text);

}  // namespace lacuna::detail::points
