#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

/// Point clouds from raw, PLY, PCD, LAS, LAZ, NumPy, HDF5, text and tensor files. docs/files.md
/// describes the formats. Nothing here needs Kokkos to be running.
namespace lacuna {

namespace detail::points {
struct Table;
}

/// For files that do not explain themselves. A format ignores the fields of other formats. Error
/// messages call each field by the program's flag of that name, as in `--skip-rows`.
struct PointFileOptions {
  /// The columns of x, y and z, or none to go by their names or places.
  std::vector<std::string> position_columns = {};
  /// Raw files: the values in a point. By default 5 for a `.pcd.bin`, and otherwise 4.
  std::int32_t columns = 0;
  /// Raw files: a NumPy type such as "float16" or ">f8". By default float32.
  std::string dtype = {};
  /// HDF5: the dataset of points, or the group of x, y and z.
  std::string dataset = {};
  /// NumPy and HDF5: each point is a column of the array.
  bool transpose = false;
  /// Text: what lies between values, where ' ' stands for any run of spaces and tabs.
  std::optional<char> delimiter = {};
  /// Text: '.' or ','.
  std::optional<char> decimal = {};
  /// Text: lines to pass over at the start.
  std::optional<std::int64_t> skip_rows = {};
  /// Text: lines to pass over at the end.
  std::optional<std::int64_t> skip_footer = {};
};

/// Of the points whose x, y and z are all finite.
struct PointBounds {
  std::int64_t points = 0;
  std::array<double, 3> min = {};  ///< NaN if there are none
  std::array<double, 3> max = {};
};

/// A file's points in host memory, as a table with a row for each. Points that are not finite keep
/// their rows, and a PointCloud leaves them out. It is immutable, and its copies share it.
class PointFile {
 public:
  // Moving copies, so that no handle is ever empty.
  PointFile(const PointFile&) = default;
  PointFile& operator=(const PointFile&) = default;
  ~PointFile() = default;

  /// "raw", "ply", "pcd", "las" (for LAZ too), "npy", "hdf5", "text" or "tensor".
  [[nodiscard]] const std::string& format() const;
  [[nodiscard]] std::int64_t rows() const;
  [[nodiscard]] PointBounds bounds() const;
  /// [rows, 3], row by row: x, y and z.
  [[nodiscard]] std::vector<double> positions() const;

  /// In the file's order, as UTF-8.
  [[nodiscard]] std::vector<std::string> column_names() const;
  /// `name` may be in any letter case, or be the column's number, counted from 1.
  [[nodiscard]] bool has_column(const std::string& name) const;
  /// Throws FileError unless there is one such column, and it holds numbers.
  [[nodiscard]] std::vector<double> column(const std::string& name) const;

 private:
  friend class PointReader;
  friend PointFile read_points(const std::string& path, const PointFileOptions& options);
  explicit PointFile(std::shared_ptr<const detail::points::Table> table)
      : table_(std::move(table)) {}

  std::shared_ptr<const detail::points::Table> table_;
};

/// Tells the format by the file's first bytes, or else by its extension. Throws FileError for a
/// file that is damaged, ambiguous or past a limit, and InvalidArgument for bad options.
PointFile read_points(const std::string& path, const PointFileOptions& options = {});

}  // namespace lacuna
