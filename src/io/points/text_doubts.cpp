#include "io/points/text_doubts.hpp"

#include "io/points/columns.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

/// With fewer rows, a pattern is too often chance.
constexpr std::size_t enough_rows = 4;

bool has_digit(std::string_view text) { return std::any_of(text.begin(), text.end(), is_digit); }

struct Tally {
  double sum = 0;
  double count = 0;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  void add(double value) {
    if (!std::isfinite(value)) return;
    *this = {sum + value, count + 1, std::min(low, value), std::max(high, value)};
  }
};

/// Whether a point is the sum of those above it. One with a label of its own may also be their
/// mean, minimum or maximum.
bool sums_up(const std::array<double, 3>& point, const std::array<Tally, 3>& above,
             bool has_label) {
  std::array<bool, 4> holds = {true, has_label, has_label, has_label};
  bool stands_out = false;
  for (int axis = 0; axis < 3; ++axis) {
    if (std::isnan(point[axis])) continue;
    const auto [sum, count, low, high] = above[axis];
    const std::array<double, 4> summaries = {sum, sum / count, low, high};
    for (std::size_t i = 0; i < summaries.size(); ++i) {
      const double rounding = (high - low) / 200 + (i == 0 ? 1e-5 : 1e-12) * std::abs(sum);
      holds[i] = holds[i] && std::abs(point[axis] - summaries[i]) <= rounding;
    }
    stands_out = stands_out || has_label ||
                 (count >= enough_rows && (point[axis] < low || point[axis] > high));
  }
  return stands_out && std::count(holds.begin(), holds.end(), true) > 0;
}

struct Doubts {
  const Source& source;
  const PointFileOptions& options;
  const TextLayout& layout;
  const Spelling& spelling;
  const Table& table;

  void check_decimal_marks() const {
    std::int64_t point = 0;
    std::int64_t comma = 0;
    for (std::size_t i = 0; i < layout.columns(); ++i) {
      if (point == 0 && table.columns[i].fault.empty()) point = spelling.columns[i].first_point;
      if (comma == 0 && table.columns[i].fault.empty()) comma = spelling.columns[i].first_comma;
    }
    if (point == 0 || comma == 0 || options.decimal) return;
    source.refuse("has a decimal point on line ", point, " and a decimal comma on line ", comma,
                  ", and either may separate thousands; pass --decimal=point or --decimal=comma");
  }

  /// "1,5,2,5,3,5" is six whole numbers or three fractions.
  void check_commas() const {
    if (layout.delimiter != ',' || layout.columns() < 6 || layout.is_named_in_full ||
        options.delimiter || options.decimal == '.')
      return;
    for (std::size_t i = 0; i < layout.columns(); ++i) {
      const bool is_fraction = i % 2 == 1 && i < 6;
      const Spelling::Numbers& numbers = spelling.columns[i];
      if (numbers.with_marks > 0 || (is_fraction && numbers.has_minus) ||
          spelling.first_row[i].find('.') != std::string_view::npos)
        return;
    }
    source.refuse("has ", layout.columns(),
                  " whole numbers between commas, which could also be decimal commas. If they are "
                  "whole, pass --delimiter=comma; if not, save it with semicolons");
  }

  /// The numbers that a program gave the columns pass for a point.
  void check_first_row() const {
    if (!layout.header.empty() || options.skip_rows || table.rows < 2) return;
    const std::uint64_t first = parse_count(spelling.first_row[0]).value_or(0);
    std::size_t of_fractions = 0;
    for (std::size_t i = 0; i < layout.columns(); ++i) {
      if (parse_count(spelling.first_row[i]) != first + i) return;
      of_fractions += spelling.columns[i].with_marks + 1 == table.rows ? 1 : 0;
    }
    if (first > 0 && (of_fractions < 3 || table.rows < enough_rows)) return;
    source.refuse("starts with ", first, ", ", first + 1, ", ", first + 2,
                  ", as pandas names columns. Pass --skip-rows=", layout.first_line,
                  " if that is a header, or --skip-rows=", layout.first_line - 1,
                  " if it is a point");
  }

  /// The numbers of the points pass for x, unless a header has a name for every column.
  void check_first_column(std::size_t x) const {
    if (layout.is_named_in_full || !options.position_columns.empty() || x + 3 >= layout.columns() ||
        !layout.is_numeric[x + 3])
      return;
    const Column& column = table.columns[x];
    const Column& y = table.columns[x + 1];
    bool rises = table.rows >= enough_rows;
    bool changes = rises;
    bool has_fractional_y = false;
    for (std::size_t row = 0; row < table.rows; ++row) {
      if (column[row] != std::floor(column[row])) return;
      rises = rises && (row == 0 || column[row] > column[row - 1]);
      changes = changes && (row == 0 || column[row] != column[row - 1]);
      has_fractional_y = has_fractional_y || y[row] > std::floor(y[row]);
    }
    const bool counts = rises && column[table.rows - 1] - column[0] < 2.0 * table.rows;
    // NumPy prints whole numbers with a decimal point too.
    const bool is_unlike_y = spelling.columns[x].with_marks > 0
                                 ? changes && has_fractional_y
                                 : spelling.columns[x + 1].with_marks > 0 || !layout.header.empty();
    if (!counts && !is_unlike_y) return;
    source.refuse("does not name every column, and column ", x + 1,
                  " has only whole numbers. Pass --position-columns=", x + 2, ",", x + 3, ",",
                  x + 4, " if they number the points (", x + 3, ",", x + 2, ",", x + 4,
                  " if the northing comes first), or ", x + 1, ",", x + 2, ",", x + 3,
                  " if they are x");
  }

  /// A column of "1.5 m" or "[1.5" is passed over as words, and a later one passes for its axis.
  void check_words_before(std::size_t z) const {
    if (!layout.header.empty() || !options.position_columns.empty()) return;
    for (std::size_t i = 0; i < z; ++i) {
      std::string_view field = spelling.first_row[i];
      field.remove_prefix(std::min(field.find_first_not_of("([{+-"), field.size()));
      const std::size_t mark = field.find_first_not_of("0123456789");
      if (layout.is_numeric[i] || mark == 0 || mark != field.find_first_of(".,") ||
          mark == std::string_view::npos)
        continue;
      source.refuse("has ", excerpt(spelling.first_row[i]), " on line ", layout.first_line,
                    ". If that is a coordinate, leave only its number; if not, pass "
                    "--position-columns");
    }
  }

  void check_last_rows(const std::array<std::size_t, 3>& axes) const {
    if (options.skip_footer) return;
    std::array<Tally, 3> above;
    const std::size_t first = table.rows - spelling.last_rows.size();
    for (std::size_t row = 0; row < table.rows; ++row) {
      std::array<double, 3> point;
      for (int axis = 0; axis < 3; ++axis) point[axis] = table.columns[axes[axis]][row];
      if (row >= std::max<std::size_t>(first, 2)) {
        const auto [line, name] = spelling.last_rows[row - first];
        const bool has_label =
            has_digit(spelling.first_row[0]) && !has_digit(name) && !parse_field(name);
        if (sums_up(point, above, has_label)) {
          source.refuse("has a row on line ", line, " that sums up those above it. Pass ",
                        "--skip-footer=", spelling.lines - line + 1,
                        " to leave it out, or --skip-footer=0 if it is a point");
        }
      }
      for (int axis = 0; axis < 3; ++axis) above[axis].add(point[axis]);
    }
  }
};

}  // namespace

void Spelling::Numbers::note(const Numeral& number, std::int64_t line) {
  has_minus = has_minus || std::signbit(number.value);
  if (number.decimal == 0) return;
  ++with_marks;
  std::int64_t& first = number.decimal == '.' ? first_point : first_comma;
  if (first == 0) first = line;
}

void Spelling::note_row(const Words& fields, std::int64_t line) {
  constexpr std::size_t most_summaries = 8;
  if (first_row.empty()) first_row = fields;
  last_rows.push_back({line, fields[0]});
  if (last_rows.size() > most_summaries) last_rows.pop_front();
}

void refuse_doubts(const Source& source, const TextLayout& layout, const Spelling& spelling,
                   const Table& table) {
  if (table.rows == 0) return;
  const Doubts doubts{source, source.options(), layout, spelling, table};
  doubts.check_decimal_marks();
  doubts.check_commas();
  doubts.check_first_row();
  const auto axes = find_axes(table, source.options().position_columns);
  doubts.check_words_before(axes[2]);
  doubts.check_first_column(axes[0]);
  doubts.check_last_rows(axes);
}

}  // namespace lacuna::detail::points
