// The rows of a text file.

#include "io/points/readers.hpp"
#include "io/points/text_doubts.hpp"

#include <algorithm>
#include <utility>

namespace lacuna::detail::points {
namespace {

using namespace std::string_view_literals;

std::int64_t count_lines(std::string_view text) {
  Lines lines(text);
  while (lines.next()) continue;
  return lines.number();
}

std::string_view without_last_lines(std::string_view text, std::int64_t count) {
  if (count == 0) return text;
  Lines lines(text);
  for (std::int64_t kept = count_lines(text) - count; kept > 0; --kept) lines.next();
  return text.substr(0, lines.offset());
}

void refuse_zero_bytes(const Source& source, std::string_view text) {
  const std::size_t zero = text.find('\0');
  if (zero == std::string_view::npos) return;
  const std::int64_t line = count_lines(text.substr(0, zero + 1));
  source.refuse("has a zero byte on line ", line, ", expected text. ",
                line > 1 ? "Mend or remove that line"
                         : "If it is UTF-16 with no byte order mark, save it as UTF-8; if it holds "
                           "raw values, name it .bin");
}

class TextReader {
 public:
  TextReader(const Source& source, std::string_view text)
      : source_(source), text_(text), layout_(find_layout(source, text)) {
    spelling_.columns.resize(layout_.columns());
    faults_.resize(layout_.columns());
  }

  Table read() {
    Words fields;
    Lines lines(text_);
    while (lines.next()) {
      if (lines.number() <= source_.options().skip_rows.value_or(0)) continue;
      split_fields(lines.line(), layout_.delimiter, fields);
      if (is_comment(fields, lines) || lines.number() < layout_.first_line) continue;
      if (filled(fields) == 0 && fields.size() >= 3) ++bare_rows_since_point_;
      if (filled(fields) == 0 || lines.line() == layout_.header) continue;
      if (layout_.fits(fields)) {
        add_row(fields, lines.number());
      } else if (lines.line().find_first_not_of(delimiters) != std::string_view::npos) {
        start_part(fields, lines);
      }
    }
    check_count();
    spelling_.lines = lines.number();
    table_.path = source_.path();
    table_.format = "text";
    table_.add_doubles(std::move(values_), layout_.names);
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      table_.columns[i].fault = faults_[i];
      table_.columns[i].is_text = !layout_.is_numeric[i];
    }
    refuse_doubts(source_, layout_, spelling_, table_);
    return std::move(table_);
  }

 private:
  /// Where the rows start with names, a name may start with a comment's mark.
  [[nodiscard]] bool is_comment(const Words& fields, const Lines& lines) const {
    const auto comment = comment_in(lines.line());
    if (!comment || !layout_.has_named_row(fields)) return comment.has_value();
    if (is_number_sign(lines.line())) return false;
    const std::size_t name = fields[0].find_first_not_of("#%/");
    if (name == std::string_view::npos || is_blank(fields[0][name])) return true;
    source_.refuse("has ", excerpt(fields[0]), " on line ", lines.number(),
                   ", which could start a comment or name a point. Put a space after the mark of "
                   "a comment, or quotes around a name");
  }

  void add_row(const Words& fields, std::int64_t line) {
    source_.check_rows(++table_.rows);
    table_.bare_rows += std::exchange(bare_rows_since_point_, 0);
    spelling_.note_row(fields, line);
    for (std::size_t i = 0; i < layout_.columns(); ++i) {
      const auto number = parse_field(fields[i], source_.options().decimal);
      values_.push_back(number ? number->value : NAN);
      if (number) {
        spelling_.columns[i].note(*number, line);
      } else if (faults_[i].empty()) {
        faults_[i] = "has " + excerpt(fields[i]) + " on line " + std::to_string(line) +
                     ", expected a number";
      }
    }
  }

  /// A .pts file of several scans has a count before each. Any other odd line is a fault.
  void start_part(const Words& fields, const Lines& lines) {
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
  std::string_view text_;
  TextLayout layout_;
  Spelling spelling_;
  Table table_;
  std::vector<double> values_;
  std::vector<std::string> faults_;
  std::size_t rows_before_part_ = 0;
  std::size_t bare_rows_since_point_ = 0;
};

}  // namespace

std::string read_decoded(Source& source) {
  constexpr std::array<std::pair<std::string_view, const char*>, 4> byte_order_marks = {
      {{"\xff\xfe\0\0"sv, "UTF-32"},
       {"\0\0\xfe\xff"sv, "UTF-32"},
       {"\xff\xfe", "UTF-16"},
       {"\xfe\xff", "UTF-16"}}};
  std::string text = source.read(0, source.size());
  for (const auto& [mark, encoding] : byte_order_marks) {
    if (!starts_with(text, mark)) continue;
    std::optional<std::string> decoded = to_utf8(text, encoding);
    if (!decoded) source.refuse("starts as ", encoding, " text, but is cut short or damaged");
    text = std::move(*decoded);
  }
  refuse_zero_bytes(source, text);
  return text;
}

Table read_text(Source& source) {
  const std::string text = read_decoded(source);
  return TextReader(source, without_last_lines(text, source.options().skip_footer.value_or(0)))
      .read();
}

}  // namespace lacuna::detail::points
