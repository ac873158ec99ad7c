#include "io/scan_files.hpp"

#include "io/points/readers.hpp"

#include <cfloat>

namespace lacuna::detail {

using namespace points;

Points points_of(const Table& table, const std::vector<std::size_t>& columns) {
  Points points{columns.size()};
  points.positions.reserve(table.rows);
  points.features.reserve(table.rows * columns.size());
  for (std::size_t row = 0; row < table.rows; ++row) {
    points.positions.push_back(table.position(row));
    for (const std::size_t column : columns) {
      const double value = table.columns[column][row];
      points.features.push_back(std::abs(value) <= FLT_MAX ? static_cast<float>(value) : NAN);
    }
  }
  return points;
}

ClassIds labels_in(const Table& table, std::size_t column, const Points& points) {
  constexpr double largest_id = 65535;  // what a .label can hold
  ClassIds labels(table.rows);
  for (std::size_t row = 0; row < table.rows; ++row) {
    const double label = table.columns[column][row];
    if (std::abs(label) <= largest_id && label == std::floor(label)) {
      labels[row] = static_cast<std::int32_t>(label);
    } else if (std::isnan(label) && points.is_finite(row)) {
      labels[row] = -1;  // no value, which the caller must choose to ignore
    } else if (points.is_finite(row)) {
      fail<FileError>("read_labels", table.path, " has the label ", label, " for point ",
                      table.first_row + row + 1, ", expected a whole number of at most ",
                      largest_id);
    }
  }
  return labels;
}

Table open_labels(const std::string& path, std::size_t points, const std::string& scan_path) {
  const PointFileOptions none;
  Source source(path, none, "read_labels");
  source.expect_blocks();
  Table table = read_label_table(source, points);
  table.path = path;
  if (table.columns.size() != 1 || !table.columns[0].fault.empty())
    source.refuse("has ", table.columns.size(), " values for each point, expected one number");
  if (table.rows != points)
    source.refuse("has ", table.rows, " labels, but ", scan_path, " has ", points, " points");
  return table;
}

ClassIds read_labels(const std::string& path, const Points& points, const std::string& scan_path) {
  return labels_in(rows_of(open_labels(path, points.size(), scan_path), 0, points.size()), 0,
                   points);
}

}  // namespace lacuna::detail
