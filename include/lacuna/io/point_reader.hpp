#pragma once

#include <lacuna/io/point_file.hpp>

namespace lacuna {

/// A point file that is read a block of rows at a time, so that it may be larger than memory. It
/// takes the same files as read_points(), and gives the same values. docs/files.md lists the few
/// formats that it still has to hold whole.
///
/// Copies share the open file, which must not change meanwhile. Any number of threads may read.
class PointReader {
 public:
  /// A good size for blocks. It is a multiple of the usual chunk of a LAZ file.
  static constexpr std::int64_t block_rows = 100000;

  /// Checks the file as read_points() does, and throws the same errors. Only damage inside the
  /// compressed points of a LAZ file is left for read() to find.
  explicit PointReader(const std::string& path, const PointFileOptions& options = {});
  // Moving copies, so that no handle is ever empty.
  PointReader(const PointReader&) = default;
  PointReader& operator=(const PointReader&) = default;
  ~PointReader() = default;

  /// As in PointFile.
  [[nodiscard]] const std::string& format() const;
  /// Of the whole file.
  [[nodiscard]] std::int64_t rows() const;
  /// As in PointFile.
  [[nodiscard]] std::vector<std::string> column_names() const;

  /// The rows from `first` on: `count` of them, or fewer at the end of the file. Throws
  /// InvalidArgument for a negative number, or if `first` is past rows().
  [[nodiscard]] PointFile read(std::int64_t first, std::int64_t count = block_rows) const;

 private:
  std::shared_ptr<const detail::points::Table> table_;
};

}  // namespace lacuna
