// Most lines of a table look alike. They give the delimiter and the columns, and whatever stands
// before the first of them is a title, a count or a header.

#include "io/points/text_layout.hpp"

#include "io/points/columns.hpp"

#include <algorithm>
#include <map>

namespace lacuna::detail::points {
namespace {

constexpr std::size_t sample_lines = 1000;
/// Of two that do equally well, the first is taken.
constexpr std::string_view delimiters = ";|\t, ";

struct Line {
  std::string_view text;
  std::int64_t number;
  bool is_comment;
};

/// The first lines that hold something, each with the last few comments before it.
std::vector<Line> take_sample(std::string_view text, std::int64_t skipped) {
  constexpr std::size_t most_comments = 16;
  std::vector<Line> sample;
  std::size_t others = 0;
  std::size_t comments = 0;
  std::size_t bytes = 0;
  for (Lines lines(text); others < sample_lines && bytes < most_header_bytes && lines.next();) {
    if (lines.number() <= skipped || trimmed(lines.line()).empty()) continue;
    const auto comment = comment_in(lines.line());
    if (!comment && lines.line().find_first_not_of(delimiters) == std::string_view::npos) continue;
    comments = comment ? comments + 1 : 0;
    if (comments > most_comments) sample.erase(sample.end() - most_comments);
    sample.push_back({comment.value_or(lines.line()), lines.number(), comment.has_value()});
    others += comment ? 0 : 1;
    bytes += comment ? 0 : lines.line().size();
  }
  return sample;
}

bool is_number(std::string_view field) { return !field.empty() && parse_field(field); }

std::size_t count_numbers(const Words& fields) {
  return std::count_if(fields.begin(), fields.end(), is_number);
}

/// Whether a field is several numbers, so that the delimiter is not the whole truth.
bool hides_numbers(const Words& fields) {
  Words inner;
  return std::any_of(fields.begin(), fields.end(), [&](std::string_view field) {
    split_fields(field, ' ', inner);
    return inner.size() > 1 && count_numbers(inner) == inner.size();
  });
}

/// The lines of the commonest length, among those with three numbers or more.
std::vector<Words> typical_rows(const std::vector<Line>& sample, char delimiter) {
  std::map<std::size_t, std::vector<Words>> by_length;
  std::size_t commonest = 0;
  Words fields;
  for (const Line& line : sample) {
    split_fields(line.text, delimiter, fields);
    if (line.is_comment || count_numbers(fields) < 3 || hides_numbers(fields)) continue;
    by_length[fields.size()].push_back(fields);
    if (by_length[fields.size()].size() >= by_length[commonest].size()) commonest = fields.size();
  }
  return std::move(by_length[commonest]);
}

/// Tabs that only line the columns up leave one of them empty throughout.
bool has_blank_column(const std::vector<Words>& rows) {
  for (std::size_t i = 0; !rows.empty() && i < filled(rows.front()); ++i) {
    if (std::all_of(rows.begin(), rows.end(), [i](const Words& row) { return row[i].empty(); }))
      return true;
  }
  return false;
}

/// Sets the delimiter and the columns, and returns how many fields a typical line has.
std::size_t find_columns(const Source& source, const std::vector<Line>& sample,
                         TextLayout& layout) {
  const auto given = source.options().delimiter;
  std::vector<Words> best;
  for (const char delimiter : given ? std::string(1, *given) : std::string(delimiters)) {
    std::vector<Words> rows = typical_rows(sample, delimiter);
    const bool only_aligns = layout.delimiter == '\t' && has_blank_column(best);
    if (rows.empty() || rows.size() < best.size() + (only_aligns ? 0 : 1)) continue;
    best = std::move(rows);
    layout.delimiter = delimiter;
  }
  if (best.empty()) {
    source.refuse("has no line of three or more numbers near its start, expected x, y and z. ",
                  "--delimiter sets what lies between them, and --skip-rows passes over lines");
  }
  source.check_columns(best.front().size());
  std::size_t columns = 0;
  for (const Words& row : best) columns = std::max(columns, filled(row));
  for (std::size_t i = 0; i < columns; ++i) {
    const std::size_t numbers = std::count_if(best.begin(), best.end(), [i](const Words& row) {
      return parse_field(row[i]).has_value();
    });
    layout.is_numeric.push_back(2 * numbers >= best.size());
  }
  return best.front().size();
}

bool is_point(const Words& fields, const TextLayout& layout) {
  if (!layout.fits(fields) || filled(fields) < 2) return false;
  for (std::size_t i = 0; i < layout.columns(); ++i) {
    if (layout.is_numeric[i] && !parse_field(fields[i])) return false;
  }
  return true;
}

/// Passing over such a line as a title would lose a point.
bool may_be_a_damaged_point(const Words& fields, const TextLayout& layout) {
  const std::size_t numbers = count_numbers(fields);
  if (numbers == 0 || (!fields[0].empty() && fields[0].back() == ':')) return false;
  if (numbers == filled(fields)) return true;
  const std::size_t usual = std::count(layout.is_numeric.begin(), layout.is_numeric.end(), true);
  return numbers >= 2 &&
         (layout.fits(fields) ? numbers + 1 >= usual
                              : is_number(fields[0]) && 2 * numbers > filled(fields));
}

/// Without a leading "columns:", and with "(m)" joined to the name before it.
std::vector<std::string> names_in(std::string_view line, char delimiter) {
  Words fields;
  split_fields(line, delimiter, fields);
  fields.resize(filled(fields));
  if (!fields.empty()) {
    const std::size_t colon = fields[0].find(": ");
    if (colon != std::string_view::npos) fields[0].remove_prefix(colon + 2);
    if (!fields[0].empty() && fields[0].back() == ':') fields.erase(fields.begin());
  }
  std::vector<std::string> names;
  for (const std::string_view field : fields) {
    const bool is_unit = delimiter == ' ' && !names.empty() && field.find_first_of("([") == 0;
    (is_unit ? names.back() += ' ' : names.emplace_back()) += field;
  }
  return names;
}

/// The columns of x, y and z by their names, or fewer if some are not there.
std::vector<std::size_t> axes_in(const std::vector<std::string>& names) {
  std::vector<std::size_t> axes;
  for (const char* const axis : {"x", "y", "z"}) {
    const auto matches = matching_columns(names, axis);
    if (!matches.empty()) axes.push_back(matches.front());
  }
  return axes;
}

/// The names in a line that has x, y and z, fitted to the columns; or none if it is only prose.
std::vector<std::string> names_with_axes(const Source& source, const Line& line,
                                         const TextLayout& layout, std::size_t typical_fields) {
  for (const char delimiter : layout.delimiter + std::string(delimiters)) {
    std::vector<std::string> names = names_in(line.text, delimiter);
    const std::vector<std::size_t> axes = axes_in(names);
    if (axes.size() < 3) continue;
    if (names.size() >= layout.columns() && names.size() <= typical_fields) return names;
    const bool are_first = *std::max_element(axes.begin(), axes.end()) == 2;
    if (names.size() + 1 == layout.columns() && !layout.is_numeric[0]) {
      names.emplace(names.begin());  // R leaves the column of row names without one
    } else if (are_first) {
      if (names.size() > layout.columns()) names.resize(3);
    } else if (line.is_comment || (delimiter == ' ' && names.size() > layout.columns())) {
      return {};
    } else {
      source.refuse("has ", names.size(), " names on line ", line.number, ", but ",
                    layout.columns(), " columns. Pass over it with --skip-rows=", line.number,
                    ", and give the numbers of x, y and z in --position-columns");
    }
    return names;
  }
  return {};
}

/// The names in a line that has a word for each column. Words between spaces are more often a
/// title, so there they must include one that is looked for.
std::vector<std::string> other_names(const Source& source, const Line& line,
                                     const TextLayout& layout) {
  std::vector<std::string> names = names_in(line.text, layout.delimiter);
  if (names.size() != layout.columns() || std::any_of(names.begin(), names.end(), is_number) ||
      std::all_of(names.begin(), names.end(), is_only_a_unit))
    return {};
  if (layout.delimiter != ' ' && !line.is_comment) return names;
  std::vector<std::string> sought = source.options().position_columns;
  sought.insert(sought.end(),
                {"x", "y", "z", "id", "index", "intensity", "label", "class", "time"});
  const bool has_one = std::any_of(sought.begin(), sought.end(), [&](const std::string& name) {
    return !parse_count(name) && !matching_columns(names, name).empty();
  });
  return has_one ? names : std::vector<std::string>{};
}

void find_header(const Source& source, const std::vector<Line>& preamble,
                 std::size_t typical_fields, TextLayout& layout) {
  for (const bool needs_axes : {true, false}) {
    for (auto line = preamble.rbegin(); line != preamble.rend() && layout.names.empty(); ++line) {
      if (line->text.size() > most_header_bytes) continue;
      layout.names = needs_axes ? names_with_axes(source, *line, layout, typical_fields)
                                : other_names(source, *line, layout);
      if (!layout.names.empty()) layout.header = line->text;
    }
  }
  layout.is_named_in_full = layout.names.size() >= layout.columns();
  layout.is_numeric.resize(std::max(layout.columns(), layout.names.size()), true);
  layout.names.resize(layout.columns());
}

}  // namespace

TextLayout find_layout(const Source& source, std::string_view text) {
  std::vector<Line> sample = take_sample(text, source.options().skip_rows.value_or(0));
  TextLayout layout;
  const std::size_t typical_fields = find_columns(source, sample, layout);
  Words fields;
  for (auto line = sample.begin(); line != sample.end(); ++line) {
    if (line->is_comment) continue;
    split_fields(line->text, layout.delimiter, fields);
    if (is_point(fields, layout)) {
      layout.first_line = line->number;
      sample.erase(line, sample.end());
      find_header(source, sample, typical_fields, layout);
      return layout;
    }
    if (filled(fields) == 1 && parse_count(fields[0])) {
      layout.promised_rows = parse_count(fields[0]);
      layout.count_line = line->number;
    } else if (may_be_a_damaged_point(fields, layout)) {
      source.refuse("has ", excerpt(line->text), " on line ", line->number, ", unlike the ",
                    layout.columns(), " values of its other lines. If it is no point, pass ",
                    "--skip-rows=", line->number);
    }
  }
  source.refuse(
      "has no line with a number in each of its columns; --delimiter sets what lies "
      "between them");
}

}  // namespace lacuna::detail::points
