// Tells a header from a title, and fits its names to the columns.

#include "io/points/columns.hpp"
#include "io/points/text_layout.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

using Names = std::vector<std::string>;

/// Without a leading "columns:" or the like. Between spaces, "x (m)" is one name, and words with
/// other punctuation are a sentence, which has no names.
Names names_in(std::string_view line, char delimiter) {
  constexpr std::size_t longest = 1 << 17;
  Words fields;
  if (line.size() <= longest) split_fields(line, delimiter, fields, Comments::keep);
  fields.resize(filled(fields));
  if (fields.empty()) return {};
  const std::size_t colon = fields[0].find(": ");
  if (colon != std::string_view::npos) fields[0].remove_prefix(colon + 2);
  if (!fields[0].empty() && fields[0].back() == ':') fields.erase(fields.begin());
  Names names;
  for (const std::string_view field : fields) {
    const bool is_word = delimiter == ' ' && !field.empty();
    const bool opens = is_word && (field.front() == '(' || field.front() == '[');
    if (is_word && (field.back() == ',' || field.back() == ';')) return {};
    if (opens && field.back() != ')' && field.back() != ']') return {};
    (opens && !names.empty() ? names.back() += ' ' : names.emplace_back()) += as_utf8(field);
  }
  return names;
}

/// The columns of x, y and z by their names, or fewer if some are not there.
std::vector<std::size_t> axes_in(const Names& names) {
  std::vector<std::size_t> axes;
  for (const char* const axis : {"x", "y", "z"}) {
    const auto matches = matching_columns(names, axis);
    if (!matches.empty()) axes.push_back(matches.front());
  }
  return axes;
}

/// Names with x, y and z among them, as many as suit the columns. None if it does not matter.
Names fitted(const Source& source, Names names, const TextLine& line, const TextLayout& layout) {
  const std::size_t columns = layout.columns();
  const std::vector<std::size_t> axes = axes_in(names);
  const auto [first, last] = std::minmax({axes[0], axes[1], axes[2]});
  const bool are_together = last - first == 2;
  const bool is_settled = !source.options().position_columns.empty();
  if (names.size() >= columns && names.size() <= layout.typical_fields) {
    // A remark that mentions x, y and z may have a word for each column by chance.
    const bool may_be_a_remark = line.is_comment && names == names_in(line.text, ' ');
    const bool starts_well =
        first == 0 || layout.starts_with_keys || !matching_columns({names[0]}, "intensity").empty();
    if (!may_be_a_remark || is_settled || (are_together && starts_well)) return names;
  } else if (names.size() + 1 == columns && layout.starts_with_ids) {
    names.emplace(names.begin());  // R and pandas leave the rows' names without one
    return names;
  } else if (names.size() < columns && last == 2) {
    return names;
  } else {
    const bool is_a_remark =
        std::is_sorted(axes.begin(), axes.end()) &&
        (columns == 3 || (line.is_comment && (first == 0 || !layout.starts_with_keys)));
    if (is_a_remark || is_settled) return {};
  }
  source.refuse("has ", names.size(), " words on line ", line.number, " that may name its ",
                columns,
                " columns. Give the numbers of x, y and z in --position-columns, or pass "
                "--skip-rows=",
                line.number, " if that line is no header");
}

/// The names in a line that has one for each column, but not x, y and z. Between spaces they could
/// be any title, so the line must stand right above the points, or have names that are looked for.
Names other_names(const Source& source, const TextLine& line, const TextLayout& layout) {
  Names names = names_in(line.text, layout.delimiter);
  if (names.size() == 1 && axes_in(names_in(line.text, ' ')).size() == 2)
    names = names_in(line.text, ' ');
  const auto starts_as_number = [](const std::string& name) {
    return !name.empty() && is_digit(name[0]);
  };
  if (names.size() != layout.columns() ||
      std::any_of(names.begin(), names.end(), starts_as_number) ||
      std::all_of(names.begin(), names.end(), is_only_a_unit))
    return {};
  bool is_header = layout.delimiter != ' ' || axes_in(names).size() == 2 ||
                   (!line.is_comment && line.number + 1 == layout.first_line);
  for (const std::string& chosen : source.options().position_columns)
    is_header = is_header || (!parse_count(chosen) && !matching_columns(names, chosen).empty());
  return is_header ? names : Names{};
}

}  // namespace

Names names_with_axes(std::string_view line, char likely_delimiter) {
  for (const char delimiter : likely_delimiter + std::string(delimiters)) {
    Names names = names_in(line, delimiter);
    if (axes_in(names).size() == 3) return names;
  }
  return {};
}

void find_header(const Source& source, const std::vector<TextLine>& preamble, TextLayout& layout) {
  constexpr std::size_t most_candidates = 32;
  const auto end = preamble.rbegin() + std::min(preamble.size(), most_candidates);
  enum Kind { plain, commented, without_axes };
  for (const Kind kind : {plain, commented, without_axes}) {
    for (auto line = preamble.rbegin(); line != end && layout.names.empty(); ++line) {
      if (kind == without_axes) {
        layout.names = other_names(source, *line, layout);
      } else if (line->is_comment == (kind == commented)) {
        Names names = names_with_axes(line->text, layout.delimiter);
        if (!names.empty()) layout.names = fitted(source, std::move(names), *line, layout);
      }
      if (!layout.names.empty()) layout.header = line->text;
    }
  }
  layout.is_named_in_full = layout.names.size() >= layout.columns();
  layout.is_numeric.resize(std::max(layout.columns(), layout.names.size()), true);
  layout.names.resize(layout.columns());
}

}  // namespace lacuna::detail::points
