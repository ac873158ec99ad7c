// Most lines of a table look alike. They give the delimiter and the columns, and whatever stands
// before the first of them is a title, a count or a header.

#include "io/points/text_layout.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace lacuna::detail::points {
namespace {

using Sample = std::vector<TextLine>;
using Rows = std::vector<Words>;

/// The first lines that hold something, each with the last few comments before it.
Sample take_sample(std::string_view text, std::int64_t skipped) {
  constexpr std::size_t most_lines = 1000;
  constexpr std::size_t most_comments = 16;
  Sample sample;
  std::size_t full_lines = 0;
  std::size_t comments = 0;
  std::size_t bytes = 0;
  for (Lines lines(text); full_lines < most_lines && bytes < most_header_bytes && lines.next();) {
    const std::string_view line = lines.line();
    const std::size_t last = line.find_last_not_of(delimiters);
    if (lines.number() <= skipped || last == std::string_view::npos) continue;
    const auto comment = is_number_sign(line) ? std::nullopt : comment_in(line);
    comments = comment ? comments + 1 : 0;
    if (comments > most_comments) sample.erase(sample.end() - most_comments);
    sample.push_back({comment.value_or(line), lines.number(), comment.has_value()});
    if (comment) continue;
    bytes += line.size();
    // An organised cloud may begin with many rows that have nothing after their number.
    if (last + 3 > line.size() || line.find_first_of(delimiters) < last) ++full_lines;
  }
  return sample;
}

bool is_number(std::string_view field) { return !field.empty() && parse_field(field); }

std::size_t count_numbers(const Words& fields) {
  return std::count_if(fields.begin(), fields.end(), is_number);
}

/// Whether a field is several numbers, so that the delimiter is not the whole truth. Between
/// commas, "5 200" is more likely a piece of "1,5 200,5" than one number.
bool hides_numbers(const Words& fields, char delimiter) {
  Words inner;
  return std::any_of(fields.begin(), fields.end(), [&](std::string_view field) {
    const auto number = parse_field(field);
    if (number && (delimiter != ',' || number->decimal != 0)) return false;
    split_fields(field, ' ', inner);
    return inner.size() > 1 && count_numbers(inner) == inner.size();
  });
}

/// The lines of the commonest length, among those with three numbers or more.
Rows typical_rows(const Sample& sample, char delimiter, bool is_given) {
  std::map<std::size_t, Rows> by_length;
  std::size_t commonest = 0;
  Words fields;
  for (const TextLine& line : sample) {
    if (line.is_comment) continue;
    split_fields(line.text, delimiter, fields);
    if (count_numbers(fields) < 3 || (!is_given && hides_numbers(fields, delimiter))) continue;
    by_length[fields.size()].push_back(fields);
    if (by_length[fields.size()].size() >= by_length[commonest].size()) commonest = fields.size();
  }
  return std::move(by_length[commonest]);
}

bool has_gap(const Words& fields) {
  return std::count(fields.begin(), fields.begin() + filled(fields), "") > 0;
}

/// Runs of tabs may only line the values up, unless a header has a name for every cell.
bool may_only_align(const Sample& sample, const Rows& rows) {
  Words fields;
  for (const TextLine& line : sample) {
    split_fields(line.text, '\t', fields, Comments::keep);
    if (!line.is_comment && count_numbers(fields) >= 3) break;
    if (filled(fields) == rows.front().size() && !has_gap(fields)) return false;
  }
  return std::any_of(rows.begin(), rows.end(), has_gap);
}

/// Without a decimal mark, "255 128 100" is a colour as well as a number.
void check_spaces_among_tabs(const Source& source, const Rows& rows) {
  for (const Words& row : rows) {
    for (const std::string_view field : row) {
      if (field.find(' ') == std::string_view::npos || !is_number(field) ||
          field.find_first_of(".,") != std::string_view::npos)
        continue;
      source.refuse("has ", excerpt(field), " between tabs. Pass --delimiter=tab if that is one ",
                    "number, or --delimiter=space if it is several");
    }
  }
}

Rows choose_delimiter(const Source& source, const Sample& sample, char& chosen) {
  const auto given = source.options().delimiter;
  Rows best;
  for (const char delimiter : given ? std::string(1, *given) : std::string(delimiters)) {
    Rows rows = typical_rows(sample, delimiter, given.has_value());
    if (rows.empty() || rows.size() < best.size()) continue;
    if (rows.size() == best.size() && (chosen != '\t' || !may_only_align(sample, best))) continue;
    best = std::move(rows);
    chosen = delimiter;
  }
  if (best.empty()) {
    source.refuse("has no line of three or more numbers near its start, expected x, y and z. ",
                  "--delimiter sets what lies between them, and --skip-rows passes over lines");
  }
  source.check_columns(best.front().size());
  if (chosen == '\t' && !given) check_spaces_among_tabs(source, best);
  return best;
}

void describe_first_column(const Rows& rows, TextLayout& layout) {
  const auto first = parse_count(rows.front()[0]);
  bool counts_up = first && (rows.size() > 1 || *first <= 1);
  bool is_whole = true;
  bool rises = true;
  double last = -HUGE_VAL;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double value = parse_field(rows[i][0]).value_or(Numeral{}).value;
    counts_up = counts_up && parse_count(rows[i][0]) == first.value_or(0) + i;
    is_whole = is_whole && parse_count(rows[i][0]);
    rises = rises && value > std::exchange(last, value);
  }
  layout.starts_with_names = !layout.is_numeric[0] && !rows.front()[0].empty();
  layout.starts_with_ids = !layout.is_numeric[0] || counts_up;
  layout.starts_with_keys = !layout.is_numeric[0] || is_whole || rises;
}

void find_columns(const Rows& rows, TextLayout& layout) {
  std::size_t columns = 0;
  for (const Words& row : rows) columns = std::max(columns, filled(row));
  bool is_margin = true;  // of a table that does not start in a sheet's first column
  for (std::size_t i = 0; i < columns; ++i) {
    std::size_t numbers = 0;
    std::size_t words = 0;
    std::size_t signs = 0;  // among numbers, "#12" is a row that is commented out
    for (const Words& row : rows) {
      const auto number = parse_field(row[i]);
      if (!number) ++(i == 0 && starts_with(row[i], "#") ? signs : words);
      numbers += number && !std::isnan(number->value) ? 1 : 0;
      is_margin = is_margin && row[i].empty();
    }
    layout.is_numeric.push_back(!is_margin && (words + signs == 0 || numbers > words));
  }
  layout.typical_fields = rows.front().size();
  describe_first_column(rows, layout);
}

bool is_point(const Words& fields, const TextLayout& layout) {
  if (!layout.fits(fields) || count_numbers(fields) < 2) return false;
  for (std::size_t i = 0; i < layout.columns(); ++i) {
    if (layout.is_numeric[i] && !parse_field(fields[i])) return false;
  }
  return true;
}

/// pandas calls columns 0, 1, 2 if they have no names, and puts its index before them.
bool is_numbered_header(const Words& fields) {
  for (std::size_t i = 1; i < fields.size(); ++i) {
    if (parse_count(fields[i]) != i - 1) return false;
  }
  return fields.size() > 3 && fields[0].empty();
}

/// Passing over such a line as a title would lose a point.
bool may_be_a_damaged_point(const Words& fields, const TextLayout& layout) {
  const std::size_t numbers = count_numbers(fields);
  if (numbers == 0 || (!fields[0].empty() && fields[0].back() == ':')) return false;
  const std::size_t usual = std::count(layout.is_numeric.begin(), layout.is_numeric.end(), true);
  return (is_number(fields[0]) && 2 * numbers > filled(fields)) ||
         (layout.fits(fields) && numbers >= 2 && numbers + 1 >= usual);
}

}  // namespace

bool TextLayout::has_named_row(const Words& fields) const {
  return starts_with_names && fits(fields) && count_numbers(fields) >= 2;
}

TextLayout find_layout(const Source& source, std::string_view text) {
  Sample sample = take_sample(text, source.options().skip_rows.value_or(0));
  TextLayout layout;
  Rows rows = choose_delimiter(source, sample, layout.delimiter);
  const bool has_index = rows.size() > 1 && is_numbered_header(rows[0]) && parse_count(rows[1][0]);
  if (has_index) rows.erase(rows.begin());
  find_columns(rows, layout);
  if (has_index) layout.is_numeric[0] = false;

  bool is_after_header = false;
  Words fields;
  for (auto line = sample.begin(); line != sample.end(); ++line) {
    if (line->is_comment) continue;
    split_fields(line->text, layout.delimiter, fields);
    if (is_number_sign(line->text) && !layout.has_named_row(fields)) continue;
    if (has_index && !is_after_header && is_numbered_header(fields)) {
      is_after_header = true;
      continue;
    }
    // After a header, whatever has a number is a row, and a fault in it is reported as any other.
    const bool is_alone = (is_after_header ? fields.size() : filled(fields)) == 1;
    const auto count = is_alone ? parse_count(fields[0]) : std::nullopt;
    if (!count && (is_point(fields, layout) ||
                   (is_after_header && layout.fits(fields) && count_numbers(fields) > 0))) {
      layout.first_line = line->number;
      sample.erase(line, sample.end());
      find_header(source, sample, layout);
      return layout;
    }
    if (count) {
      layout.promised_rows = count;
      layout.count_line = line->number;
    } else if (may_be_a_damaged_point(fields, layout)) {
      source.refuse(
          "has ", excerpt(line->text), " on line ", line->number, ", unlike the ", layout.columns(),
          " values of its other lines. If it is no point, ",
          is_after_header ? "remove it" : "pass --skip-rows=" + std::to_string(line->number));
    } else if (!is_after_header && layout.fits(fields)) {
      is_after_header = !names_with_axes(line->text, layout.delimiter).empty();
    }
  }
  source.refuse(
      "has no line with a number in each of its columns; --delimiter sets what lies "
      "between them");
}

}  // namespace lacuna::detail::points
