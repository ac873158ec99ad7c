// The rows of a text file, and the checks for what could be read in two ways.

#include "io/points/readers.hpp"
#include "io/points/text_layout.hpp"

#include <algorithm>
#include <utility>

namespace lacuna::detail::points {
namespace {

/// How a column's numbers were written.
struct Spelling {
  std::int64_t first_point = 0;  ///< the first line with a decimal point, or 0
  std::int64_t first_comma = 0;
  std::size_t with_marks = 0;
  bool has_minus = false;
  std::string fault;
};

class TextReader {
 public:
  TextReader(const Source& source, std::string_view text)
      : source_(source),
        text_(text),
        layout_(find_layout(source, text)),
        spellings_(layout_.columns()) {}

  Table read() {
    Words fields;
    for (Lines lines(text_); lines.next();) {
      if (lines.number() < layout_.first_line || comment_in(lines.line())) continue;
      split_fields(lines.line(), layout_.delimiter, fields);
      if (filled(fields) == 0 && fields.size() >= 3 && rows_ > 0) ++bare_rows_since_point_;
      if (filled(fields) == 0 || lines.line() == layout_.header) continue;
      if (layout_.fits(fields)) {
        add_row(fields, lines.number());
      } else if (lines.line().find_first_not_of(",;| \t") != std::string_view::npos) {
        start_part(fields, lines);
      }
    }
    check_count();
    check_decimal_marks();
    check_commas();
    check_numbering();
    Table table;
    table.rows = rows_;
    table.bare_rows = bare_rows_;
    table.add_doubles(std::move(values_), layout_.names);
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      table.columns[i].fault = spellings_[i].fault;
      table.columns[i].is_text = !layout_.is_numeric[i];
    }
    return table;
  }

 private:
  void add_row(const Words& fields, std::int64_t line) {
    source_.check_rows(++rows_);
    bare_rows_ += std::exchange(bare_rows_since_point_, 0);
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      Spelling& spelling = spellings_[i];
      const auto parsed = parse_field(fields[i], source_.options().decimal);
      if (!parsed && spelling.fault.empty()) {
        spelling.fault = "has " + excerpt(fields[i]) + " on line " + std::to_string(line) +
                         ", expected a number";
      }
      const Numeral number = parsed.value_or(Numeral{});
      values_.push_back(number.value);
      spelling.has_minus = spelling.has_minus || starts_with(fields[i], "-");
      if (number.decimal == 0) continue;
      ++spelling.with_marks;
      std::int64_t& first = number.decimal == '.' ? spelling.first_point : spelling.first_comma;
      if (first == 0) first = line;
      if (rows_ == 1) first_row_has_marks_ = true;
    }
  }

  /// A .pts file of several scans has a count before each. Any other odd line is a fault.
  void start_part(const Words& fields, const Lines& lines) {
    const auto count = fields.size() == 1 ? parse_count(fields[0]) : std::nullopt;
    if (!count || !layout_.promised_rows) {
      source_.refuse("has ", filled(fields), " values on line ", lines.number(), ", ",
                     excerpt(lines.line()), ", but ", layout_.columns(),
                     " on others. Mend it, put ",
                     "# before it, or set what lies between values with --delimiter");
    }
    check_count();
    layout_.promised_rows = count;
    layout_.count_line = lines.number();
    rows_before_part_ = rows_;
  }

  void check_count() const {
    const std::size_t rows = rows_ - rows_before_part_;
    const std::uint64_t promised = layout_.promised_rows.value_or(rows);
    if (promised == rows) return;
    source_.refuse(promised > rows ? "is cut short: it " : "", "promises ", promised,
                   " points on line ", layout_.count_line, ", but ", rows, " follow",
                   rows_before_part_ > 0 ? ""
                                         : ". If that is no count, pass --skip-rows=" +
                                               std::to_string(layout_.count_line));
  }

  void check_decimal_marks() const {
    std::int64_t point = 0;
    std::int64_t comma = 0;
    for (const Spelling& spelling : spellings_) {
      if (point == 0 && spelling.fault.empty()) point = spelling.first_point;
      if (comma == 0 && spelling.fault.empty()) comma = spelling.first_comma;
    }
    if (point == 0 || comma == 0 || source_.options().decimal) return;
    source_.refuse("has a decimal point on line ", point, " and a decimal comma on line ", comma,
                   ", and either may separate thousands; pass --decimal=point or --decimal=comma");
  }

  /// "1,5,2,5,3,5" is six whole numbers or three fractions.
  void check_commas() const {
    if (layout_.delimiter != ',' || layout_.columns() < 6 || layout_.is_named_in_full ||
        source_.options().delimiter || source_.options().decimal == '.')
      return;
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      const bool is_fraction = i % 2 == 1 && i < 6;
      if (spellings_[i].with_marks > 0 || (is_fraction && spellings_[i].has_minus)) return;
    }
    source_.refuse(
        "has ", layout_.columns(), " whole numbers between commas, which could also be ",
        "decimal commas. If they are whole, pass --delimiter=comma; if not, save it with ",
        "semicolons");
  }

  [[nodiscard]] bool has_numbered_first_row() const {
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      if (values_[i] != static_cast<double>(i)) return false;
    }
    return !first_row_has_marks_;
  }

  /// Without a header, the numbers that a program gave the rows or the columns pass for values.
  void check_numbering() const {
    constexpr std::size_t enough_rows = 3;
    if (!layout_.header.empty() || rows_ < enough_rows) return;
    const auto are_fractions = [&](std::size_t first, std::size_t least) {
      return std::all_of(&spellings_[first], &spellings_[first] + 3,
                         [=](const Spelling& spelling) { return spelling.with_marks >= least; });
    };
    if (!source_.options().skip_rows && has_numbered_first_row() && are_fractions(0, rows_ - 1)) {
      source_.refuse(
          "starts with 0, 1, 2, as pandas names columns. Pass --skip-rows=", layout_.first_line,
          " if that is a header, or --skip-rows=", layout_.first_line - 1, " if it is a point");
    }
    if (source_.options().position_columns.empty() && layout_.columns() > 3 &&
        layout_.is_numeric[0] && layout_.starts_with_ids && are_fractions(1, rows_ / 2 + 1)) {
      source_.refuse("has no header, and its first column counts the rows. Pass ",
                     "--position-columns=2,3,4 if that is an index, or 1,2,3 if it is x");
    }
  }

  const Source& source_;
  std::string_view text_;
  TextLayout layout_;
  std::vector<Spelling> spellings_;
  std::vector<double> values_;
  std::size_t rows_ = 0;
  std::size_t rows_before_part_ = 0;
  std::size_t bare_rows_ = 0;
  std::size_t bare_rows_since_point_ = 0;
  bool first_row_has_marks_ = false;
};

}  // namespace

Table read_text(Source& source) {
  const std::string text = read_decoded(source);
  return TextReader(source, text).read();
}

}  // namespace lacuna::detail::points
