#include "io/points/text_doubts.hpp"

#include "io/points/columns.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

/// With fewer rows, a pattern is too often chance.
constexpr std::size_t enough_rows = 4;

bool has_digit(std::string_view text) { return std::any_of(text.begin(), text.end(), is_digit); }

/// Whether a point is the sum of those above it. One with a label of its own may also be their
/// mean, minimum or maximum.
bool sums_up(const std::array<double, 3>& point, const std::array<Summary, 3>& above,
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
    const Spelling::Numbers& column = spelling.columns[x];
    if (!column.is_whole) return;
    const bool has_enough = table.rows >= enough_rows;
    const bool counts = has_enough && column.rises && column.last - column.first < 2.0 * table.rows;
    // NumPy prints whole numbers with a decimal point too.
    const bool is_unlike_y =
        spelling.columns[x].with_marks > 0
            ? has_enough && column.changes && spelling.columns[x + 1].has_fractions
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
    std::array<Summary, 3> above;
    for (int axis = 0; axis < 3; ++axis) above[axis] = spelling.columns[axes[axis]].above;
    std::size_t row = table.rows - spelling.last_rows.size();
    for (const auto& [line, name, values] : spelling.last_rows) {
      const std::array<double, 3> point = {values[axes[0]], values[axes[1]], values[axes[2]]};
      if (row++ >= 2) {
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

void Summary::add(double value) {
  if (!std::isfinite(value)) return;
  *this = {sum + value, count + 1, std::min(low, value), std::max(high, value)};
}

void Spelling::Numbers::note(const Numeral& number, std::int64_t line) {
  has_minus = has_minus || std::signbit(number.value);
  if (number.decimal == 0) return;
  ++with_marks;
  std::int64_t& first = number.decimal == '.' ? first_point : first_comma;
  if (first == 0) first = line;
}

void Spelling::note_row(const Words& fields, const std::vector<double>& values, std::int64_t line) {
  constexpr std::size_t most_summaries = 8;
  const bool is_first = first_row.empty();
  if (is_first) first_row = fields;
  Row row;
  if (last_rows.size() == most_summaries) {
    row = std::move(last_rows.front());
    last_rows.pop_front();
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    Numbers& column = columns[i];
    const double value = values[i];
    if (!row.values.empty()) column.above.add(row.values[i]);
    column.is_whole = column.is_whole && value == std::floor(value);
    column.has_fractions = column.has_fractions || value > std::floor(value);
    column.rises = column.rises && (is_first || value > column.last);
    column.changes = column.changes && value != column.last;
    column.last = value;
    if (is_first) column.first = value;
  }
  row.line = line;
  row.first_field = fields[0];
  row.values = values;
  last_rows.push_back(std::move(row));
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
