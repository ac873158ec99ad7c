#include "cli/scan_input.hpp"

#include "io/points/columns.hpp"
#include "io/points/readers.hpp"
#include "io/strings.hpp"
#include "segment/origin.hpp"

#include <cstdio>

namespace lacuna::cli {

using namespace detail::points;
using segment::Task;

ScanReader::ScanReader(const ScanArguments& arguments, const Task* task, const Communicator& ranks)
    : arguments_(arguments),
      task_(task),
      is_quiet_(ranks.rank() != 0),
      features_(arguments.feature_columns) {
  if (task == nullptr) return;
  if (!features_) features_ = task->feature_columns;
  if (features_->size() != task->feature_columns.size()) {
    throw InvalidArgument("--feature-columns names " + std::to_string(features_->size()) +
                          ", but the model was trained on " +
                          std::to_string(task->feature_columns.size()));
  }
}

void ScanReader::warn(const std::string& text) const {
  if (!is_quiet_) std::fprintf(stderr, "warning: %s\n", detail::printable(text).c_str());
}

detail::Points ScanReader::points_in(const Table& table, std::optional<std::size_t> label) {
  const auto intensity = intensity_column(table);
  const bool has_intensity = intensity && intensity != label;
  if (!features_) features_ = has_intensity ? Task().feature_columns : std::vector<std::string>{};
  if (!has_intensity && !arguments_.feature_columns && features_ == Task().feature_columns) {
    if (task_ == nullptr) {
      throw FileError(table.path +
                      " has no intensity, as the first scan has; pass "
                      "--feature-columns=none to train on positions alone");
    }
    warn(table.path +
         " has no intensity, so each point gets the mean that the model was trained "
         "on; --feature-columns names another column");
    detail::Points points = detail::points_of(table, {});
    points.channels = 1;
    points.features.assign(points.size(), static_cast<float>(task_->centres[1]));
    return points;
  }
  std::vector<std::size_t> columns;
  for (const std::string& name : *features_) {
    try {
      columns.push_back(find_column(table, name));
    } catch (const FileError& error) {
      throw FileError(error.what() + std::string(". --feature-columns says which to use"));
    }
    if (columns.back() == label)
      throw InvalidArgument("the column " + detail::excerpt(name) +
                            " is both a feature and the label");
  }
  // A number means nothing in another file, and a synonym is found under the usual name too.
  if (names_.empty()) {
    for (const std::size_t column : columns)
      names_.push_back(column == intensity ? "intensity" : table.columns[column].name);
  }
  return detail::points_of(table, columns);
}

segment::LabelledScan ScanReader::read(const std::string& path, const std::string& labels) {
  const Table table = read_table(path, arguments_.file);
  std::optional<std::size_t> label;
  if (!arguments_.label_column.empty()) label = find_column(table, arguments_.label_column);
  segment::LabelledScan scan{path, points_in(table, label), {}};
  if (label) scan.labels = detail::labels_in(table, *label, scan.points);
  if (!labels.empty()) scan.labels = detail::read_labels(labels, scan.points, path);

  std::size_t unusable = 0;
  for (std::size_t p = 0; p < table.rows; ++p) unusable += scan.points.is_finite(p) ? 0 : 1;
  if (unusable == table.rows) {
    throw FileError(path + (bounds_of(table).points == 0
                                ? " has no finite point"
                                : " has no point whose features are finite; choose others, or "
                                  "none, with --feature-columns"));
  }
  if (table.bare_rows > 0)
    warn(std::to_string(table.bare_rows) + " empty rows between the points of " + path +
         " are passed over, and get no label");
  if (unusable > 0)
    warn(std::to_string(unusable) + " points of " + path + " are not finite, and are left out");
  if (task_ != nullptr && !task_->centres_scans && segment::is_far_from_origin(scan.points))
    warn(path + " lies far from the origin, where the model's scans had their sensor");
  return scan;
}

}  // namespace lacuna::cli
