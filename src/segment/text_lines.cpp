#include "segment/text_lines.hpp"

#include "io/points/text_file.hpp"

#include <sstream>

namespace lacuna::segment {
namespace {

std::string_view trimmed(std::string_view text, const char* characters) {
  const std::size_t first = text.find_first_not_of(characters);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(characters) + 1 - first);
}

}  // namespace

std::string read_plain_text(const char* operation, const std::string& path) {
  const PointFileOptions none;
  detail::points::Source source(path, none, operation);
  const std::string raw(detail::points::Text(source).view());
  std::string text;
  for (std::size_t i = detail::starts_with(raw, "\xef\xbb\xbf") ? 3 : 0; i < raw.size(); ++i) {
    if (raw[i] == '\r' && raw[i + 1] == '\n') continue;
    text += raw[i] == '\r' ? '\n' : raw[i];
  }
  return text + '\n';
}

std::vector<TextLine> read_text_lines(const char* operation, const std::string& path) {
  std::istringstream text(read_plain_text(operation, path));
  std::vector<TextLine> lines;
  std::size_t number = 0;
  for (std::string line; std::getline(text, line);) {
    ++number;
    const std::string_view kept = trimmed(line, " \t,;");
    if (!kept.empty() && kept.front() != '#') lines.push_back({number, std::string(kept)});
  }
  return lines;
}

std::string unquoted(std::string_view cell) {
  cell = trimmed(cell, " \t");
  if (cell.size() < 2 || cell.front() != cell.back() || (cell[0] != '"' && cell[0] != '\''))
    return std::string(cell);
  std::string text;
  for (std::size_t i = 1; i + 1 < cell.size(); ++i) {
    text += cell[i];
    if (cell[i] == cell[0] && cell[i + 1] == cell[0]) ++i;  // a doubled quote stands for one
  }
  return text;
}

}  // namespace lacuna::segment
