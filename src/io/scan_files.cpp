#include "io/scan_files.hpp"

#include "io/points/readers.hpp"
#include "io/points/text_fields.hpp"

#include <cfloat>

namespace lacuna::detail {
namespace {

using namespace points;

Table read_label_words(Source& source) {
  if (source.size() % 4 != 0)
    source.refuse("has ", source.size(),
                  " bytes, expected a multiple of 4 (a uint32 for each point)");
  Table table;
  table.rows = source.size() / 4;
  source.check_rows(table.rows);
  table.columns.push_back({"", {'u', 2}, keep(source.read(0, source.size())), 0, 4});
  return table;
}

/// The first line may be a header.
Table read_label_lines(Source& source) {
  const std::string text = read_decoded(source);
  std::vector<double> values;
  bool is_first = true;
  for (Lines lines(text); lines.next();) {
    std::string_view line = trimmed(lines.line());
    if (line.empty() || comment_in(line)) continue;
    if (line.size() > 2 && line.front() == '"' && line.back() == '"')
      line = line.substr(1, line.size() - 2);
    if (const auto number = parse_number(line)) {
      values.push_back(*number);
    } else if (!is_first) {
      source.refuse("has ", excerpt(line), " on line ", lines.number(),
                    ", expected a class id alone");
    }
    is_first = false;
  }
  Table table;
  table.rows = values.size();
  table.add_doubles(std::move(values), {""});
  return table;
}

Table read_label_table(Source& source) {
  if (has_extension(source.path(), ".label")) return read_label_words(source);
  if (has_extension(source.path(), ".npy")) return read_npy(source);
  for (const char* const extension : {".txt", ".csv", ".labels", ".seg"}) {
    if (has_extension(source.path(), extension)) return read_label_lines(source);
  }
  source.refuse("is not named like a label file, expected a .label, .npy, .txt, .csv, .labels or ",
                ".seg; for labels inside the scan, pass --label-column");
}

}  // namespace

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
    } else if (points.is_finite(row)) {
      fail<FileError>("read_labels", table.path, " has the label ", label, " for point ", row + 1,
                      ", expected a whole number of at most ", largest_id);
    }
  }
  return labels;
}

ClassIds read_labels(const std::string& path, const Points& points, const std::string& scan_path) {
  const PointFileOptions none;
  Source source(path, none, "read_labels");
  Table table = read_label_table(source);
  table.path = path;
  if (table.columns.size() != 1 || !table.columns[0].fault.empty())
    source.refuse("has ", table.columns.size(), " values for each point, expected one number");
  if (table.rows != points.size())
    source.refuse("has ", table.rows, " labels, but ", scan_path, " has ", points.size(),
                  " points");
  return labels_in(table, 0, points);
}

}  // namespace lacuna::detail
