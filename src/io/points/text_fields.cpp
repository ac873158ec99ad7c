#include "io/points/text_fields.hpp"

#include "io/points/table.hpp"
#include "io/strings.hpp"

#include <algorithm>
#include <utility>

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

/// Spreadsheets write the minus sign and the no-break spaces of the user's locale.
std::string with_ascii_signs(std::string_view field) {
  constexpr std::array<std::pair<std::string_view, char>, 4> signs = {
      {{"\xe2\x88\x92", '-'}, {"\xe2\x80\xaf", ' '}, {"\xc2\xa0", ' '}, {"\xa0", ' '}}};
  std::string plain;
  while (!field.empty()) {
    const auto* const sign = std::find_if(signs.begin(), signs.end(), [&](const auto& known) {
      return (field.front() & 0x80) != 0 && starts_with(field, known.first);
    });
    plain += sign == signs.end() ? field.front() : sign->second;
    field.remove_prefix(sign == signs.end() ? 1 : sign->first.size());
  }
  return std::string(trimmed(plain));
}

}  // namespace

std::optional<std::string_view> comment_in(std::string_view line) {
  line = trimmed(line);
  if (starts_with(line, "\"# ")) line.remove_prefix(1);  // as a spreadsheet saves one
  if (line.find_first_of("#%") != 0 && !starts_with(line, "//")) return {};
  if (starts_with_cell_error(line)) return {};
  return trimmed(line.substr(std::min(line.find_first_not_of("#%/"), line.size())));
}

bool is_number_sign(std::string_view line) {
  line = trimmed(line);
  const std::size_t end = line.find_first_not_of("0123456789", 1);
  return starts_with(line, "#") && end > 1 && end != npos && line[end] != '.';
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
      const bool may_end = comments == Comments::drop && (end > start || !fields.empty());
      if (is_delimiter(line[end]) || (may_end && starts_comment(line, start, end))) break;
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
  const std::string lower = lower_case(field.substr(0, 8));
  if (lower.empty() || lower == "na" || lower == "n/a" || lower == "null" || lower == "none" ||
      starts_with_cell_error(field))
    return Numeral{};
  std::string plain = with_ascii_signs(field);
  char implied = 0;
  if (const std::size_t first = plain.find_first_of(" '.,"); first != npos) {
    const char mark = plain[first];
    const char other = mark == '.' ? ',' : mark == ',' ? '.' : '\0';
    std::size_t end = first;
    while (end < plain.size() && (is_digit(plain[end]) || plain[end] == mark)) ++end;
    if ((other == 0 || decimal == other || plain.find_first_of(".,", first + 1) != npos) &&
        separates_thousands(std::string_view(plain).substr(0, end), mark)) {
      plain.erase(std::remove(plain.begin(), plain.begin() + end, mark), plain.begin() + end);
      implied = other;
    }
  }
  if (const std::size_t mark = plain.find_first_of(".,"); mark != npos)
    implied = std::exchange(plain[mark], '.');
  const auto value = field.back() == ',' ? std::nullopt : parse_number(plain);
  return value ? std::optional(Numeral{*value, implied}) : std::nullopt;
}

}  // namespace lacuna::detail::points
