#pragma once

#include "io/points/source.hpp"

namespace lacuna::detail::points {

/// read_points() without the handle. A raw file whose name and options do not say otherwise is
/// taken to have `usual_columns`.
Table read_table(const std::string& path, const PointFileOptions& options,
                 std::int32_t usual_columns = 4);

/// The same, but the values may stay in the file until rows_of() asks for them.
Table open_table(const std::string& path, const PointFileOptions& options,
                 std::int32_t usual_columns = 4);

/// Whether read_table() knows the file's first bytes or its extension, if only to refuse it by
/// name.
bool is_point_file(const std::string& path, const PointFileOptions& options);

// Each gives rows and columns, perhaps with a Body, and leaves the choice of axes to
// settle_columns().
Table read_raw(Source& source, std::int32_t usual_columns);
Table read_ply(Source& source);
Table read_pcd(Source& source);
Table read_las(Source& source);
Table read_npy(Source& source);
Table read_hdf5(Source& source);
Table read_text(Source& source);

/// A file of class ids for a scan of so many points, in a format that its extension tells.
Table read_label_table(Source& source, std::size_t points);

/// The columns of an array of [points], [points, values] or [height, width, values].
struct ArrayShape {
  std::size_t rows = 0;
  std::size_t columns = 0;
  bool is_transposed = false;
};

/// Applies --transpose, and refuses a shape that is past the limits or looks transposed.
ArrayShape shape_as_table(const Source& source, const std::vector<std::uint64_t>& extents);

}  // namespace lacuna::detail::points
