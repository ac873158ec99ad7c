#pragma once

#include "io/points/text_layout.hpp"

#include <deque>

namespace lacuna::detail::points {

/// Of the finite values.
struct Summary {
  double sum = 0;
  double count = 0;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  void add(double value);
};

/// How a table was written, and what is known of its values without keeping them.
struct Spelling {
  struct Numbers {
    std::int64_t first_point = 0;  ///< the first line with a decimal point, or 0
    std::int64_t first_comma = 0;
    std::size_t with_marks = 0;
    bool has_minus = false;
    bool is_whole = true;
    bool has_fractions = false;
    bool rises = true;    ///< from every row to the next
    bool changes = true;  ///< likewise
    double first = NAN;
    double last = NAN;
    Summary above;  ///< of the rows before `last_rows`

    void note(const Numeral& number, std::int64_t line);
  };
  struct Row {
    std::int64_t line = 0;
    std::string_view first_field;
    std::vector<double> values;
  };

  std::vector<Numbers> columns;
  Words first_row;
  std::deque<Row> last_rows;
  std::int64_t lines = 0;

  void note_row(const Words& fields, const std::vector<double>& values, std::int64_t line);
};

/// Refuses a table that can be read in two ways, unless the options say which is meant. It
/// reads no values of `table`.
void refuse_doubts(const Source& source, const TextLayout& layout, const Spelling& spelling,
                   const Table& table);

}  // namespace lacuna::detail::points
