#pragma once

#include <lacuna/io/point_file.hpp>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

/// Finding and reading the scans of a data set. docs/segmentation.md describes the layouts.
/// Failures throw FileError, and nothing here needs Kokkos to be running.
namespace lacuna::segment {

/// How to read each scan. Error messages call each field by the program's flag for it.
struct ScanOptions {
  /// For files that do not explain themselves.
  PointFileOptions file = {};
  /// The columns that the network sees. By default they are those that the model was trained on,
  /// and for a new model the intensity, if the first scan has one.
  std::optional<std::vector<std::string>> feature_columns = {};
  /// The scan's own column of labels, if it has one.
  std::string label_column = {};
  /// Factors on position or feature columns, by the column's name.
  std::map<std::string, double> scales = {};
  /// What is then added to such columns.
  std::map<std::string, double> shifts = {};
  /// Takes scans whose units or frame seem to differ from those of the model's scans.
  bool allows_unlike = false;
  /// Is told, on rank 0, about points that are left out.
  std::function<void(const std::string&)> warn = {};
};

/// The paths of one scan.
struct ScanFiles {
  std::string points;       ///< a point file
  std::string labels = {};  ///< a file of labels, or empty
};

/// The scans that `names` stand for, in that order. Each name is one of these:
///
/// - A file.
/// - A folder, which is searched with its subfolders. Its scans are sorted by path.
/// - A pattern such as `tiles/a*.las`, whose matches are sorted too.
/// - `@` and the path of a list, which has one of the above on each line. A file's line may also
///   name its labels.
///
/// A folder, pattern or list without any scan is refused.
std::vector<ScanFiles> find_scans(const std::vector<std::string>& names);

/// Gives each scan without `labels` the file that lies beside it, or where SemanticKITTI, nuScenes
/// and mmdetection3d keep it. Where there is none, `labels` stays empty.
void find_labels(std::vector<ScanFiles>& scans);

}  // namespace lacuna::segment
