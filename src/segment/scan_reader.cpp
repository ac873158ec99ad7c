#include "segment/scan_reader.hpp"

#include <lacuna/io/point_reader.hpp>

#include "io/digest.hpp"
#include "io/points/columns.hpp"
#include "io/points/model_columns.hpp"
#include "io/points/readers.hpp"
#include "io/strings.hpp"
#include "segment/equal_ranks.hpp"

namespace lacuna::segment {

using namespace detail::points;

ScanReader::ScanReader(const char* command, const ScanOptions& options, const Task* task,
                       const Communicator& ranks)
    : command_(command),
      options_(options),
      task_(task),
      ranks_(ranks),
      features_(options.feature_columns) {
  if (task == nullptr) return;
  unnamed_columns_ = task->unnamed_columns;
  if (!features_) features_ = task->feature_columns;
  check_feature_count(features_->size(), task->feature_columns.size());
}

void ScanReader::warn(const std::string& text) const {
  if (ranks_.rank() == 0 && options_.warn) options_.warn(text);
}

void ScanReader::choose_features(Scan& scan) {
  constexpr std::size_t least_with_colours = 6;
  const Table& table = scan.table;
  auto intensity = intensity_column(table);
  if (!unnamed_columns_) {
    const bool needs_count =
        !table.has_own_names && table.columns.size() >= least_with_colours && intensity == 3;
    unnamed_columns_ = needs_count ? static_cast<std::int32_t>(table.columns.size()) : 0;
  }
  if (!intensity) intensity = column_by_place(table, "intensity", unnamed_columns());
  const bool has_intensity = intensity && intensity != scan.label_column;
  if (!features_) features_ = has_intensity ? Task().feature_columns : std::vector<std::string>{};
  if (!has_intensity && !options_.feature_columns && features_ == Task().feature_columns) {
    if (task_ == nullptr) {
      throw FileError(table.path +
                      " has no intensity, as the first scan has; pass "
                      "--feature-columns=none to train on positions alone");
    }
    if (!options_.allows_unlike) {
      throw FileError(
          table.path +
          " has no intensity, which the model was trained on. --feature-columns names another "
          "column, and --allow-unlike gives each point the mean of the model's scans");
    }
    if (names_.empty()) names_ = *features_;
    scan.stand_in = static_cast<float>(task_->centres[task_->first_feature()]);
    return;
  }
  for (const std::string& name : *features_) {
    scan.features.push_back(feature_column(table, name, unnamed_columns()));
    if (scan.features.back() == scan.label_column)
      throw InvalidArgument("the column " + detail::excerpt(name) +
                            " is both a feature and the label");
  }
  // A number means nothing in another file, and a synonym is found under the usual name too.
  if (!names_.empty()) return;
  for (const std::size_t column : scan.features)
    names_.push_back(column == intensity ? "intensity" : table.columns[column].name);
}

Scan ScanReader::open(const std::string& path, const std::string& labels) {
  Scan scan{open_table(path, options_.file)};
  if (!options_.label_column.empty())
    scan.label_column = find_column(scan.table, options_.label_column);
  choose_features(scan);
  scan.scales =
      numbers_by_column(scan.table, scan.features, "--scale", options_.scales, unnamed_columns());
  scan.shifts =
      numbers_by_column(scan.table, scan.features, "--shift", options_.shifts, unnamed_columns());
  if (!labels.empty()) scan.label_file = detail::open_labels(labels, scan.rows(), path);
  return scan;
}

void ScanReader::close(const Scan& scan, std::size_t finite_points, std::int64_t digest) const {
  const Table& table = scan.table;
  if (finite_points == 0) {
    for (std::size_t first = 0; first < table.rows; first += PointReader::block_rows) {
      if (bounds_of(rows_of(table, first, PointReader::block_rows)).points == 0) continue;
      throw FileError(table.path +
                      " has no point whose features are finite; choose others, or none, with "
                      "--feature-columns");
    }
    throw FileError(table.path + " has no finite point");
  }
  if (table.bare_rows > 0)
    warn(std::to_string(table.bare_rows) + " empty rows between the points of " + table.path +
         " are passed over, and get no label");
  if (finite_points < table.rows)
    warn(std::to_string(table.rows - finite_points) + " points of " + table.path +
         " are not finite, and are left out");
  require_equal(command_, "the points or labels of " + table.path, digest, ranks_);
}

LabelledScan ScanReader::read(const std::string& path, const std::string& labels) {
  const Scan scan = open(path, labels);
  Scan::Rows rows = scan.read(0, scan.rows());
  std::size_t finite_points = 0;
  for (std::size_t p = 0; p < scan.rows(); ++p) finite_points += rows.points.is_finite(p) ? 1 : 0;
  detail::Digest digest;
  if (ranks_.is_distributed())
    digest.add(rows.points.positions).add(rows.points.features).add(rows.labels);
  close(scan, finite_points, digest.value());
  return {path, std::move(rows.points), std::move(rows.labels)};
}

}  // namespace lacuna::segment
