// The rows of a text file. One pass checks them all. If they are read in blocks, it keeps only the
// first, and notes where later ones start.

#include "io/points/readers.hpp"
#include "io/points/text_doubts.hpp"
#include "io/points/text_file.hpp"

#include <algorithm>
#include <utility>

namespace lacuna::detail::points {
namespace {

constexpr std::size_t rows_between_marks = 1000;
constexpr std::size_t most_kept_values = 1 << 20;

enum class LineKind { nothing, bare, row, odd, comment_or_name };

/// Also splits the line.
LineKind kind_of(const TextLayout& layout, const TextLines& lines, Words& fields) {
  const std::string_view line = lines.line();
  split_fields(line, layout.delimiter, fields);
  if (comment_in(line)) {
    // Where the rows start with names, a name may start with a comment's mark.
    if (!layout.has_named_row(fields)) return LineKind::nothing;
    if (!is_number_sign(line)) {
      const std::size_t name = fields[0].find_first_not_of("#%/");
      const bool is_comment = name == std::string_view::npos || is_blank(fields[0][name]);
      return is_comment ? LineKind::nothing : LineKind::comment_or_name;
    }
  }
  if (lines.number() < layout.first_line || line == layout.header) return LineKind::nothing;
  if (filled(fields) == 0) return fields.size() >= 3 ? LineKind::bare : LineKind::nothing;
  if (layout.fits(fields)) return LineKind::row;
  const bool has_values = line.find_first_not_of(delimiters) != std::string_view::npos;
  return has_values ? LineKind::odd : LineKind::nothing;
}

struct Mark {
  std::size_t offset;
  std::int64_t lines_before;
};

class MarkedRows : public TextBody {
 public:
  MarkedRows(const Source& source, Text text, TextLayout layout, std::vector<Mark> marks)
      : path_(source.path()),
        decimal_(source.options().decimal),
        text_(std::move(text)),
        layout_(std::move(layout)),
        marks_(std::move(marks)) {}

  void visit(std::size_t first, std::size_t count, const Visitor& visitor) const override {
    if (count == 0) return;
    const Mark mark = marks_[first / rows_between_marks];
    TextLines lines(text_, mark.offset, mark.lines_before);
    Words fields;
    for (std::size_t row = first - first % rows_between_marks; row < first + count;) {
      if (!lines.next()) fail<FileError>(operation, path_, " changed while it was read");
      if (kind_of(layout_, lines, fields) != LineKind::row) continue;
      if (row++ >= first) visitor(lines.line(), fields);
    }
  }

  [[nodiscard]] Bytes read(std::size_t first, std::size_t count) const override {
    std::vector<double> values;
    values.reserve(count * layout_.columns());
    visit(first, count, [&](std::string_view /*line*/, const Words& fields) {
      for (std::size_t i = 0; i < layout_.columns(); ++i)
        values.push_back(parse_field(fields[i], decimal_).value_or(Numeral{}).value);
    });
    return keep(std::move(values));
  }

 private:
  std::string path_;
  std::optional<char> decimal_;
  Text text_;
  TextLayout layout_;
  std::vector<Mark> marks_;
};

class TextReader {
 public:
  TextReader(const Source& source, const Text& text)
      : source_(source),
        text_(text),
        layout_(find_layout(source, text.view())),
        row_(layout_.columns()),
        faults_(layout_.columns()) {
    spelling_.columns.resize(layout_.columns());
  }

  Table read() {
    Words fields;
    TextLines lines(text_);
    for (std::size_t start = 0; lines.next(); start = lines.offset()) {
      if (lines.number() <= source_.options().skip_rows.value_or(0)) continue;
      const LineKind kind = kind_of(layout_, lines, fields);
      if (kind == LineKind::bare) ++bare_rows_since_point_;
      if (kind == LineKind::row) add_row(fields, start, lines.number());
      if (kind == LineKind::odd) start_part(fields, lines);
      if (kind == LineKind::comment_or_name) {
        source_.refuse("has ", excerpt(fields[0]), " on line ", lines.number(),
                       ", which could start a comment or name a point. Put a space after the mark "
                       "of a comment, or quotes around a name");
      }
    }
    check_count();
    spelling_.lines = lines.number();
    table_.path = source_.path();
    table_.format = "text";
    const bool is_whole = values_.size() == table_.rows * layout_.columns();
    table_.add_doubles(std::move(values_), layout_.names);
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      table_.columns[i].fault = faults_[i];
      table_.columns[i].is_text = !layout_.is_numeric[i];
    }
    refuse_doubts(source_, layout_, spelling_, table_);
    if (source_.is_read_in_blocks())
      table_.text = std::make_shared<MarkedRows>(source_, text_, layout_, std::move(marks_));
    if (!is_whole) {
      table_.body = table_.text;
      for (Column& column : table_.columns) column.bytes = nullptr;
    }
    return std::move(table_);
  }

 private:
  void add_row(const Words& fields, std::size_t start, std::int64_t line) {
    if (table_.rows % rows_between_marks == 0) marks_.push_back({start, line - 1});
    source_.check_rows(++table_.rows);
    table_.bare_rows += std::exchange(bare_rows_since_point_, 0);
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      const auto number = parse_field(fields[i], source_.options().decimal);
      row_[i] = number ? number->value : NAN;
      if (number) {
        spelling_.columns[i].note(*number, line);
      } else if (faults_[i].empty()) {
        faults_[i] = "has " + excerpt(fields[i]) + " on line " + std::to_string(line) +
                     ", expected a number";
      }
    }
    spelling_.note_row(fields, row_, line);
    if (!source_.is_read_in_blocks() || values_.size() < most_kept_values)
      values_.insert(values_.end(), row_.begin(), row_.end());
  }

  /// A .pts file of several scans has a count before each. Any other odd line is a fault.
  void start_part(const Words& fields, const TextLines& lines) {
    const auto count = fields.size() == 1 ? parse_count(fields[0]) : std::nullopt;
    if (!count || !layout_.promised_rows) {
      source_.refuse("has ", filled(fields), " values on line ", lines.number(), ", ",
                     excerpt(lines.line()), ", but ", layout_.columns(),
                     " on others. Mend it, pass over last lines with --skip-footer, or set what "
                     "lies between values with --delimiter");
    }
    check_count();
    layout_.promised_rows = count;
    layout_.count_line = lines.number();
    rows_before_part_ = table_.rows;
  }

  void check_count() const {
    const std::size_t rows = table_.rows - rows_before_part_;
    const std::uint64_t promised = layout_.promised_rows.value_or(rows);
    if (promised == rows) return;
    source_.refuse(promised > rows ? "is cut short: it " : "", "promises ", promised,
                   " points on line ", layout_.count_line, ", but ", rows, " follow",
                   rows_before_part_ > 0 ? ""
                                         : ". If that is no count, pass --skip-rows=" +
                                               std::to_string(layout_.count_line));
  }

  const Source& source_;
  const Text& text_;
  TextLayout layout_;
  Spelling spelling_;
  Table table_;
  std::vector<double> row_;
  std::vector<double> values_;
  std::vector<std::string> faults_;
  std::vector<Mark> marks_;
  std::size_t rows_before_part_ = 0;
  std::size_t bare_rows_since_point_ = 0;
};

}  // namespace

Table read_text(Source& source) {
  Text text(source);
  text.drop_last_lines(source.options().skip_footer.value_or(0));
  return TextReader(source, text).read();
}

}  // namespace lacuna::detail::points
