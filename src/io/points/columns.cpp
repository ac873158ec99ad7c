#include "io/points/columns.hpp"

#include "core/fail.hpp"
#include "io/points/words.hpp"
#include "io/strings.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace lacuna::detail::points {
namespace {

constexpr std::array<const char*, 3> axis_names = {"x", "y", "z"};

/// In lower case, with '_' between its words, and without those that only say how it is measured.
std::string essence_of(std::string_view name) {
  static const std::set<std::string, std::less<>> fillers = {
      "m",      "mm",     "cm",     "km",          "ft",    "in",    "meter",  "meters",
      "metre",  "metres", "pos",    "position",    "pt",    "point", "points", "coord",
      "coords", "field",  "vertex", "coordinates", "value", "axis",  "scalar", "coordinate"};
  const std::string lower = lower_case(name.substr(0, name.find_first_of("([", 1)));
  const auto is_in_word = [](char c) { return c >= 'a' || is_digit(c) || (c & 0x80) != 0; };
  std::string essence;
  for (auto word = lower.begin();
       (word = std::find_if(word, lower.end(), is_in_word)) != lower.end();) {
    const auto end = std::find_if_not(word, lower.end(), is_in_word);
    const std::string text(word, end);
    if (fillers.count(text) == 0) essence += (essence.empty() ? "" : "_") + text;
    word = end;
  }
  return essence;
}

std::string meaning_of(std::string_view name) {
  static const std::map<std::string, std::string> synonyms = {{"easting", "x"},
                                                              {"east", "x"},
                                                              {"northing", "y"},
                                                              {"north", "y"},
                                                              {"elevation", "z"},
                                                              {"elev", "z"},
                                                              {"height", "z"},
                                                              {"altitude", "z"},
                                                              {"i", "intensity"},
                                                              {"reflectance", "intensity"},
                                                              {"reflectivity", "intensity"},
                                                              {"remission", "intensity"}};
  if (name.size() == 8 && lower_case(name.substr(0, 7)) == "points:" && name[7] >= '0' &&
      name[7] <= '2')
    return axis_names[name[7] - '0'];  // ParaView's
  const std::string essence = essence_of(name);
  for (const std::string_view affix : {"pos", "position", "coord", "point", "loc", "p"}) {
    for (const char* const axis : axis_names) {
      if (essence == std::string(affix) + axis || essence == axis + std::string(affix)) return axis;
    }
  }
  const auto found = synonyms.find(essence);
  return found == synonyms.end() ? essence : found->second;
}

std::string listed(const Table& table) {
  constexpr std::size_t most = 24;
  std::string text;
  for (std::size_t i = 0; i < std::min(table.columns.size(), most); ++i) {
    const std::string& name = table.columns[i].name;
    text += (i == 0 ? "" : ", ") + (name.empty() ? std::to_string(i + 1) : excerpt(name));
  }
  return text.empty() ? "none" : table.columns.size() > most ? text + ", ..." : text;
}

/// Names such as V1, V2 and V3 say no more than their places do.
bool are_numbered(const std::array<std::string, 3>& names) {
  std::string next = names[0];
  if (next.empty() || (next.back() != '0' && next.back() != '1')) return false;
  for (const std::string& name : names) {
    if (name != next) return false;
    ++next.back();
  }
  return true;
}

std::array<std::size_t, 3> default_axes(const Table& table) {
  const std::vector<std::string> names = names_of(table);
  std::vector<std::size_t> named;
  for (const char* const axis : axis_names) {
    const auto matches = matching_columns(names, axis);
    if (matches.size() > 1) {
      fail<FileError>(operation, table.path, " has ", matches.size(), " columns that could be ",
                      axis, "; give the numbers of x, y and z in --position-columns. It has ",
                      listed(table));
    }
    named.insert(named.end(), matches.begin(), matches.end());
  }
  if (named.size() == 3) return {named[0], named[1], named[2]};

  std::vector<std::size_t> numeric;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!table.columns[i].is_text) numeric.push_back(i);
  }
  if (numeric.size() < 3) {
    fail<FileError>(operation, table.path, " has ", numeric.size(),
                    " columns of numbers, expected at least x, y and z");
  }
  const std::array<std::string, 3> own = {names[numeric[0]], names[numeric[1]], names[numeric[2]]};
  if (!(own[0] + own[1] + own[2]).empty() && !(numeric.size() == 3 && are_numbered(own))) {
    fail<FileError>(operation, table.path,
                    " does not name x, y and z; give their columns in --position-columns",
                    table.format == "text" ? ", or pass over a title with --skip-rows" : "",
                    ". It has ", listed(table));
  }
  return {numeric[0], numeric[1], numeric[2]};
}

}  // namespace

std::vector<std::string> names_of(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns) names.push_back(column.name);
  return names;
}

std::vector<std::size_t> matching_columns(const std::vector<std::string>& names,
                                          std::string_view wanted) {
  using Form = std::string (*)(std::string_view);
  const Form as_it_is = [](std::string_view name) { return std::string(name); };
  std::vector<std::size_t> matches;
  const auto number = parse_count(wanted);
  for (const Form form : {as_it_is, lower_case, essence_of, meaning_of}) {
    const std::string target = form(wanted);
    for (std::size_t i = 0; i < names.size() && !target.empty(); ++i) {
      if (form(names[i]) == target) matches.push_back(i);
    }
    if (!matches.empty() || number) break;
  }
  if (matches.empty() && number && *number >= 1 && *number <= names.size()) return {*number - 1};
  return matches;
}

bool is_only_a_unit(std::string_view name) { return essence_of(name).empty(); }

std::size_t usable_column(const Table& table, std::size_t index) {
  const Column& column = table.columns[index];
  if (column.fault.empty()) return index;
  fail<FileError>(operation, "column ",
                  column.name.empty() ? std::to_string(index + 1) : excerpt(column.name), " of ",
                  table.path, " ", column.fault);
}

std::size_t find_column(const Table& table, std::string_view wanted) {
  const auto matches = matching_columns(names_of(table), wanted);
  if (matches.size() != 1) {
    fail<FileError>(operation, table.path,
                    matches.empty() ? " has no column " : " repeats the name ", excerpt(wanted),
                    "; expected the name or number of one of ", listed(table));
  }
  return usable_column(table, matches.front());
}

std::optional<std::size_t> intensity_column(const Table& table) {
  const std::vector<std::string> names = names_of(table);
  const auto matches = matching_columns(names, "intensity");
  if (matches.empty()) return {};
  const bool is_an_index =
      lower_case(names[matches.front()]) == "i" && !matching_columns(names, "j").empty();
  return is_an_index ? std::nullopt : std::optional(matches.front());
}

std::array<std::size_t, 3> find_axes(const Table& table, const std::vector<std::string>& chosen) {
  std::array<std::size_t, 3> axes = {};
  if (chosen.empty()) axes = default_axes(table);
  for (int axis = 0; axis < 3; ++axis)
    axes[axis] =
        chosen.empty() ? usable_column(table, axes[axis]) : find_column(table, chosen[axis]);
  if (std::set<std::size_t>(axes.begin(), axes.end()).size() != 3)
    fail(operation, "--position-columns names one column of ", table.path, " twice");
  return axes;
}

void settle_columns(Table& table, const std::vector<std::string>& chosen) {
  for (Column& column : table.columns) column.name = as_utf8(column.name);
  const auto& axes = table.axes = find_axes(table, chosen);
  const auto name_if_free = [&](std::size_t index, const char* name) {
    if (table.columns[index].name.empty() && matching_columns(names_of(table), name).empty())
      table.columns[index].name = name;
  };
  for (int axis = 0; axis < 3; ++axis) name_if_free(axes[axis], axis_names[axis]);
  // Three more values may be colours or normals, but a lidar's and a .pts's start with intensity.
  const std::size_t next = 1 + *std::max_element(axes.begin(), axes.end());
  const auto unnamed = std::count_if(table.columns.begin() + next, table.columns.end(),
                                     [](const Column& column) { return column.name.empty(); });
  if ((unnamed == 1 || unnamed == 2 || (unnamed == 4 && has_extension(table.path, ".pts"))) &&
      !table.columns[next].is_text)
    name_if_free(next, "intensity");
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (table.columns[i].name.empty()) table.columns[i].name = "column" + std::to_string(i + 1);
  }
}

}  // namespace lacuna::detail::points
