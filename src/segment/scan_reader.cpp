#include "segment/scan_reader.hpp"

#include "io/digest.hpp"
#include "io/points/columns.hpp"
#include "io/points/readers.hpp"
#include "io/strings.hpp"
#include "segment/equal_ranks.hpp"

#include <cfloat>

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
  if (!features_) features_ = task->feature_columns;
  if (features_->size() != task->feature_columns.size()) {
    throw InvalidArgument("--feature-columns names " + std::to_string(features_->size()) +
                          ", but the model was trained on " +
                          std::to_string(task->feature_columns.size()));
  }
}

void ScanReader::warn(const std::string& text) const {
  if (ranks_.rank() == 0 && options_.warn) options_.warn(text);
}

detail::Points ScanReader::converted(const Table& table,
                                     const std::vector<std::size_t>& features) const {
  const auto by_index = [&](const char* flag, const std::map<std::string, double>& by_name) {
    std::map<std::size_t, double> numbers;
    for (const auto& [name, number] : by_name) {
      const std::size_t column = find_column(table, name);
      const bool is_used = std::count(table.axes.begin(), table.axes.end(), column) +
                               std::count(features.begin(), features.end(), column) >
                           0;
      if (!is_used)
        detail::fail(command_, flag, " names ", name, ", which is no position or feature");
      if (!numbers.emplace(column, number).second)
        detail::fail(command_, flag, " names the column ", name, " twice");
    }
    return numbers;
  };
  const auto scales = by_index("--scale", options_.scales);
  const auto shifts = by_index("--shift", options_.shifts);
  detail::Points points = detail::points_of(table, features);
  if (scales.empty() && shifts.empty()) return points;
  const auto value_at = [&](std::size_t column, std::size_t row) {
    double value = table.columns[column][row];
    if (const auto scale = scales.find(column); scale != scales.end()) value *= scale->second;
    if (const auto shift = shifts.find(column); shift != shifts.end()) value += shift->second;
    return value;
  };
  for (std::size_t p = 0; p < points.size(); ++p) {
    for (int axis = 0; axis < 3; ++axis) points.positions[p][axis] = value_at(table.axes[axis], p);
    for (std::size_t k = 0; k < features.size(); ++k) {
      const double value = value_at(features[k], p);
      points.features[p * features.size() + k] =
          std::abs(value) <= FLT_MAX ? static_cast<float>(value) : NAN;
    }
  }
  return points;
}

detail::Points ScanReader::points_in(const Table& table, std::optional<std::size_t> label) {
  const auto intensity = intensity_column(table);
  const bool has_intensity = intensity && intensity != label;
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
    detail::Points points = converted(table, {});
    points.channels = 1;
    points.features.assign(points.size(),
                           static_cast<float>(task_->centres[task_->first_feature()]));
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
  return converted(table, columns);
}

LabelledScan ScanReader::read(const std::string& path, const std::string& labels) {
  const Table table = read_table(path, options_.file);
  std::optional<std::size_t> label;
  if (!options_.label_column.empty()) label = find_column(table, options_.label_column);
  LabelledScan scan{path, points_in(table, label), {}};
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
  if (ranks_.is_distributed()) {
    detail::Digest digest;
    digest.add(scan.points.positions).add(scan.points.features).add(scan.labels);
    require_equal(command_, "the points or labels of " + path, digest.value(), ranks_);
  }
  return scan;
}

}  // namespace lacuna::segment
