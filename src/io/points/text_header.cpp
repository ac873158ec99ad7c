// Tells a header from a title, and fits its names to the columns.

#include "io/points/columns.hpp"
#include "io/points/text_layout.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

using Names = std::vector<std::string>;

bool is_among(std::string_view words, std::string_view word) {
  return words.find(" " + lower_case(word) + " ") != std::string_view::npos;
}

bool is_a_sentence(const Names& words) {
  return std::any_of(words.begin(), words.end(), [](const std::string& word) {
    return is_among(" in is are the of and to for with from up forward my ", word) ||
           (!word.empty() && (word.back() == ',' || word.back() == ';'));
  });
}

/// Without a leading "columns:" or the like. Between spaces, "x (m)" and "Point #" are one name.
Names names_in(std::string_view line, char delimiter) {
  constexpr std::size_t longest = 1 << 17;
  Words fields;
  if (line.size() <= longest) split_fields(line, delimiter, fields, Comments::keep);
  fields.resize(filled(fields));
  if (fields.empty()) return {};
  const std::size_t colon = fields[0].find(": ");
  if (colon != std::string_view::npos) fields[0].remove_prefix(colon + 2);
  const bool is_lead_in =
      delimiter == ' ' &&
      is_among(" format columns fields header data points coordinates ", fields[0]);
  if (is_lead_in || (!fields[0].empty() && fields[0].back() == ':')) fields.erase(fields.begin());
  Names names;
  for (const std::string_view field : fields) {
    const bool continues =
        delimiter == ' ' && !names.empty() &&
        (field.find_first_of("([#") == 0 || is_among(" point scalar ", names.back()));
    (continues && matching_columns({std::string(field)}, "x").empty() ? names.back() += ' '
                                                                      : names.emplace_back()) +=
        field;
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
  if (names.size() >= columns && names.size() <= layout.typical_fields) return names;
  if (names.size() + 1 == columns && layout.starts_with_ids) {
    names.emplace(names.begin());  // R and pandas leave the rows' names without one
    return names;
  }
  const std::vector<std::size_t> axes = axes_in(names);
  const auto [first, last] = std::minmax({axes[0], axes[1], axes[2]});
  if (last - first == 2 && (first == 0 || columns == 3)) {
    if (names.size() < columns) return names;
    names = {names[first], names[first + 1], names[last]};
    if (columns > 4) names.emplace_back("column4");  // so that it is not taken for the intensity
    return names;
  }
  const bool are_in_order = axes[0] < axes[1] && axes[1] < axes[2];
  const bool is_a_remark =
      are_in_order && !layout.starts_with_ids && (line.is_comment || columns == 3);
  if (is_a_remark || !source.options().position_columns.empty()) return {};
  source.refuse("has ", names.size(), " names on line ", line.number, ", but ", columns,
                " columns; give the numbers of x, y and z in --position-columns");
}

/// The names in a line that has a word for each column, but not x, y and z. Words between spaces
/// are more often a title, so there each must be short or familiar.
Names other_names(const Source& source, const TextLine& line, const TextLayout& layout) {
  Names names = names_in(line.text, layout.delimiter);
  const auto starts_as_number = [](const std::string& name) {
    return !name.empty() && is_digit(name[0]);
  };
  if (names.size() != layout.columns() ||
      std::any_of(names.begin(), names.end(), starts_as_number) ||
      std::all_of(names.begin(), names.end(), is_only_a_unit))
    return {};
  if (layout.delimiter != ' ' && !line.is_comment) return names;
  for (const std::string& chosen : source.options().position_columns) {
    if (!parse_count(chosen) && !matching_columns(names, chosen).empty()) return names;
  }
  const auto is_a_name = [](const std::string& name) {
    return name.size() <= 3 || name.find('_') != std::string::npos ||
           is_among(" index name label class time intensity height depth range frame ", name);
  };
  return !is_a_sentence(names) && std::all_of(names.begin(), names.end(), is_a_name) ? names
                                                                                     : Names{};
}

}  // namespace

Names names_with_axes(std::string_view line, char likely_delimiter) {
  for (const char delimiter : likely_delimiter + std::string(delimiters)) {
    Names names = names_in(line, delimiter);
    if (axes_in(names).size() == 3 && (delimiter != ' ' || !is_a_sentence(names))) return names;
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
