#include "io/points/model_columns.hpp"

#include "core/fail.hpp"
#include "io/points/columns.hpp"
#include "io/points/words.hpp"
#include "io/strings.hpp"

#include <algorithm>

namespace lacuna::detail::points {

void check_feature_count(std::size_t given, std::size_t trained) {
  if (given == trained) return;
  fail(operation, "--feature-columns names ", given, ", but the model was trained on ", trained);
}

std::optional<std::size_t> column_by_place(const Table& table, const std::string& name,
                                           std::size_t unnamed_columns) {
  if (table.has_own_names || !matching_columns(names_of(table), name).empty()) return {};
  const std::size_t columns = table.columns.size();
  std::size_t number = 0;
  if (name == "ring" && columns == 5) number = 5;
  if (name == "intensity" && columns == unnamed_columns) number = 4;
  if (starts_with(name, "column")) number = parse_count(name.substr(6)).value_or(0);
  if (number == 0 || number > columns) return {};
  if (std::count(table.axes.begin(), table.axes.end(), number - 1) > 0) return {};
  return usable_column(table, number - 1);
}

std::size_t feature_column(const Table& table, const std::string& name,
                           std::size_t unnamed_columns) {
  try {
    const auto placed = column_by_place(table, name, unnamed_columns);
    return placed ? *placed : find_column(table, name);
  } catch (const FileError& error) {
    throw FileError(error.what() + std::string(". --feature-columns says which to use"));
  }
}

std::map<std::size_t, double> numbers_by_column(const Table& table,
                                                const std::vector<std::size_t>& features,
                                                const char* flag,
                                                const std::map<std::string, double>& by_name,
                                                std::size_t unnamed_columns) {
  std::map<std::size_t, double> numbers;
  for (const auto& [name, number] : by_name) {
    const auto placed = column_by_place(table, name, unnamed_columns);
    const std::size_t column = placed ? *placed : find_column(table, name);
    if (std::count(table.axes.begin(), table.axes.end(), column) == 0 &&
        std::count(features.begin(), features.end(), column) == 0)
      fail(operation, flag, " names ", name, ", which is no position or feature");
    if (!numbers.emplace(column, number).second)
      fail(operation, flag, " names the column ", name, " twice");
  }
  return numbers;
}

}  // namespace lacuna::detail::points
