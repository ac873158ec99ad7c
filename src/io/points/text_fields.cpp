#include "io/points/text_fields.hpp"

#include "io/points/table.hpp"
#include "io/strings.hpp"

#include <algorithm>

namespace lacuna::detail::points {
namespace {

constexpr std::size_t npos = std::string_view::npos;

/// A spreadsheet's way to say that a cell has no value.
bool starts_with_cell_error(std::string_view text) {
  return starts_with(text, "#N/A") || starts_with(text, "#DIV/0!") ||
         starts_with(text, "#VALUE!") || starts_with(text, "#NUM!");
}

/// After a word in the same field, a mark is part of it, as in "Pole #4".
bool starts_comment(std::string_view line, std::size_t field, std::size_t at) {
  if (line[at] != '#' && line.substr(at, 2) != "//") return false;
  const bool stands_apart = (at > 0 && line[at - 1] == ' ') || at + 1 == line.size() ||
                            line[at + 1] == ' ' ||
                            (line[at] == '/' && at > 0 && line[at - 1] == '\t');
  constexpr std::size_t longest_number = 64;
  return stands_apart && !starts_with_cell_error(line.substr(at)) && at - field <= longest_number &&
         parse_field(trimmed(line.substr(field, at - field)));
}

/// Whether `mark` divides the whole part of a number into threes.
bool separates_thousands(std::string_view whole, char mark) {
  if (whole.find_first_of("+-") == 0) whole.remove_prefix(1);
  const std::size_t first = whole.find(mark);
  if (first == 0 || first > 3 || whole[0] == '0' || (whole.size() - first) % 4 != 0) return false;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if (i % 4 == first % 4 ? whole[i] != mark : !is_digit(whole[i])) return false;
  }
  return true;
}

}  // namespace

std::optional<std::string_view> comment_in(std::string_view line) {
  line = trimmed(line);
  if (starts_with(line, "\"#")) line.remove_prefix(1);  // as a spreadsheet saves one
  if (line.find_first_of("#%") != 0 && !starts_with(line, "//")) return {};
  if (starts_with_cell_error(line)) return {};
  return trimmed(line.substr(std::min(line.find_first_not_of("#%/"), line.size())));
}

void split_fields(std::string_view line, char delimiter, Words& fields, Comments comments) {
  fields.clear();
  const auto is_delimiter = [=](char c) { return delimiter == ' ' ? is_blank(c) : c == delimiter; };
  for (std::size_t start = 0; fields.size() <= most_columns;) {
    while (start < line.size() && is_blank(line[start]) &&
           (delimiter != '\t' || line[start] == ' '))
      ++start;
    // A doubled quote inside a field closes it and opens it again.
    const bool is_quoted = start < line.size() && line[start] == '"';
    bool is_inside = false;
    std::size_t end = start;
    for (; end < line.size(); ++end) {
      if (is_quoted && line[end] == '"') is_inside = !is_inside;
      if (is_inside) continue;
      if (is_delimiter(line[end]) ||
          (comments == Comments::drop && starts_comment(line, start, end)))
        break;
    }
    std::string_view field = trimmed(line.substr(start, end - start));
    if (end > start || delimiter != ' ') {
      const bool has_quotes = field.size() >= 2 && field.front() == field.back() &&
                              (field.front() == '"' || field.front() == '\'');
      fields.push_back(has_quotes ? trimmed(field.substr(1, field.size() - 2)) : field);
    }
    if (end == line.size() || !is_delimiter(line[end])) return;
    start = end + 1;
  }
}

std::size_t filled(const Words& fields) {
  std::size_t count = fields.size();
  while (count > 0 && fields[count - 1].empty()) --count;
  return count;
}

std::optional<Numeral> parse_field(std::string_view field, std::optional<char> decimal) {
  const std::size_t point = field.find('.');
  const std::size_t comma = field.find(',');
  if (comma == npos && (point == npos || decimal != ',')) {
    if (const auto value = parse_number(field)) return Numeral{*value, point == npos ? '\0' : '.'};
  }
  if (point == npos && comma == npos) {
    const std::string lower = lower_case(field.substr(0, 8));
    const bool is_missing = lower.empty() || lower == "na" || lower == "n/a" || lower == "null" ||
                            lower == "none" || starts_with_cell_error(field);
    return is_missing ? std::optional(Numeral{}) : std::nullopt;
  }
  const char first = point < comma ? '.' : ',';
  const char other = first == '.' ? ',' : '.';
  const bool has_more_marks = field.find_first_of(".,", std::min(point, comma) + 1) != npos;
  const bool has_thousands = (has_more_marks || decimal == other) &&
                             separates_thousands(field.substr(0, field.find(other)), first);
  if ((has_more_marks && !has_thousands) || field.back() == ',') return {};
  std::string plain(field);
  if (has_thousands) {
    const auto whole_end = plain.begin() + std::min(field.find(other), field.size());
    plain.erase(std::remove(plain.begin(), whole_end, first), whole_end);
  }
  std::replace(plain.begin(), plain.end(), ',', '.');
  const auto value = parse_number(plain);
  return value ? std::optional(Numeral{*value, has_thousands ? other : first}) : std::nullopt;
}

}  // namespace lacuna::detail::points
