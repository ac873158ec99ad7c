#include <lacuna/segment/training.hpp>

#include "core/fail.hpp"
#include "io/strings.hpp"
#include "segment/text_lines.hpp"

#include <cmath>
#include <filesystem>
#include <sstream>

namespace lacuna::segment {
namespace {

constexpr const char* operation = "train";
constexpr auto nowhere = std::string_view::npos;

std::optional<double> number_in(const std::string& text) {
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double number = 0;
  if (stream >> number && stream.eof()) return number;
  return std::nullopt;
}

/// Tables of floats write 40 as "40.0", but "1.000" may be a thousand.
std::optional<std::int32_t> id_in(const std::string& text) {
  const std::size_t point = text.find('.');
  if (point != nowhere && text.substr(point) != ".0") return std::nullopt;
  const std::optional<double> number = number_in(text);
  if (!number || *number != std::floor(*number) || std::abs(*number) > 65535) return std::nullopt;
  return static_cast<std::int32_t>(*number);
}

/// Takes the first cell off a line. A quoted cell may hold anything, and any other ends at one of
/// `ends` or at a comment.
std::string take_cell(std::string_view& line, const char* ends) {
  std::size_t end = std::min(line.find_first_of(ends), line.find(" #"));
  if (!line.empty() && (line[0] == '"' || line[0] == '\'')) {
    std::size_t close = line.find(line[0], 1);
    while (close != nowhere && close + 1 < line.size() && line[close + 1] == line[0])
      close = line.find(line[0], close + 2);
    if (close != nowhere) end = close + 1;
  }
  const std::string_view cell = line.substr(0, end);
  line.remove_prefix(cell.size());
  return unquoted(cell);
}

void skip(std::string_view& line, const char* characters) {
  line.remove_prefix(std::min(line.find_first_not_of(characters), line.size()));
}

/// Nothing if the line has more or fewer cells than two.
std::optional<std::pair<std::string, std::string>> cells_of(std::string_view line) {
  const std::string key = take_cell(line, " \t:=,;|");
  skip(line, " \t");
  const bool has_commas = detail::starts_with(line, ",");
  if (line.find_first_of(":=,;|") == 0) line.remove_prefix(1);
  skip(line, " \t");
  if (line.empty() || line[0] == '#') return std::nullopt;
  const std::string value = take_cell(line, has_commas ? ",;|\t" : ";|\t");
  skip(line, " \t");
  if (!line.empty() && line[0] != '#') return std::nullopt;
  return std::pair(key, value);
}

bool starts_with_number(std::string_view line) {
  skip(line, "\"'+-");
  return line.find_first_of("0123456789") == 0;
}

/// A line with any digit, in full width too, may be a damaged pair.
bool may_be_header(const std::string& line) {
  for (char digit = 0; digit < 10; ++digit) {
    const std::string wide = std::string("\xef\xbc") + static_cast<char>(0x90 + digit);
    if (line.find(static_cast<char>('0' + digit)) != nowhere || line.find(wide) != nowhere)
      return false;
  }
  return true;
}

/// `parse` gives nothing for a bad value, and `expected` says what a good one is.
template <class Value>
std::map<std::int32_t, Value> read_table(const std::string& source, const char* expected,
                                         std::optional<Value> (*parse)(const std::string&)) {
  std::error_code error;
  const bool is_inline = !std::filesystem::exists(source, error) && starts_with_number(source) &&
                         source.find(':') != nowhere;
  std::vector<TextLine> lines;
  if (is_inline) {
    std::istringstream pairs(source);
    for (std::string pair; std::getline(pairs >> std::ws, pair, ',');) lines.push_back({0, pair});
  } else {
    lines = read_text_lines(operation, source);
  }
  std::map<std::int32_t, Value> table;
  for (const TextLine& line : lines) {
    if (table.empty() && may_be_header(line.text)) continue;
    const auto refuse = [&](const std::string& cause) {
      if (is_inline) detail::fail(operation, "got ", detail::excerpt(line.text), cause);
      detail::fail<FileError>(operation, "line ", line.number, " of ", source, " is ",
                              detail::excerpt(line.text), cause);
    };
    const auto cells = cells_of(line.text);
    const std::optional<std::int32_t> id = cells ? id_in(cells->first) : std::nullopt;
    const std::optional<Value> value = cells ? parse(cells->second) : std::nullopt;
    if (!id || !value) {
      refuse(std::string(", expected only a class id and ") + expected);
    } else if (table.emplace(*id, *value).first->second != *value) {
      refuse(", but that id has another value already");
    }
  }
  if (table.empty())
    detail::fail<FileError>(operation, source, " has no line that starts with a class id");
  return table;
}

std::optional<std::string> name_in(const std::string& text) { return detail::as_utf8(text); }

}  // namespace

std::map<std::int32_t, std::string> read_class_names(const std::string& source) {
  return read_table(source, "its name, as in 40:road", name_in);
}

std::map<std::int32_t, std::int32_t> read_class_map(const std::string& source) {
  return read_table(source, "the id that it stands for, as in 252:10", id_in);
}

std::map<std::int32_t, double> read_class_weights(const std::string& source) {
  return read_table(source, "its weight with a decimal point, as in 40:0.5", number_in);
}

}  // namespace lacuna::segment
