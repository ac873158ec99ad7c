#pragma once

#include "io/points/text_layout.hpp"

#include <deque>

namespace lacuna::detail::points {

/// How a table was written, which its values no longer show.
struct Spelling {
  struct Numbers {
    std::int64_t first_point = 0;  ///< the first line with a decimal point, or 0
    std::int64_t first_comma = 0;
    std::size_t with_marks = 0;
    bool has_minus = false;

    void note(const Numeral& number, std::int64_t line);
  };
  struct Row {
    std::int64_t line;
    std::string_view first_field;
  };

  std::vector<Numbers> columns;
  Words first_row;
  std::deque<Row> last_rows;
  std::int64_t lines = 0;

  void note_row(const Words& fields, std::int64_t line);
};

/// Refuses a table that can be read in two ways, unless the options say which is meant.
void refuse_doubts(const Source& source, const TextLayout& layout, const Spelling& spelling,
                   const Table& table);

}  // namespace lacuna::detail::points
