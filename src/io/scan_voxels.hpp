#pragma once

#include <lacuna/io/point_file.hpp>

#include "deploy/model_data.hpp"
#include "io/voxel_files.hpp"

namespace lacuna::detail {

/// Lists are in the order x, y, z.
struct ScanSettings {
  std::vector<double> voxel_size;
  std::vector<double> range;    ///< the three lower bounds, and then the upper ones
  std::int32_t max_points = 0;  ///< 0 for what detectors are trained with
  std::optional<bool> is_xyz;   ///< in place of what the model says
  PointFileOptions file;
  std::optional<std::vector<std::string>> feature_columns;  ///< the channels after x, y and z
};

/// The extents that the range has, in the order of the model's axes. A range that ends on half
/// a cell can be rounded either way, and is rounded down if `grid` is.
Index3 grid_of(const ScanSettings& settings, const ModelData& data,
               const std::optional<Index3>& grid = {});

struct VoxelizedScan {
  Voxels voxels;
  std::size_t not_finite;  ///< points, which are left out
};

/// Collective. Reads a column for each channel of the model's input, x, y and z first, and
/// voxelises as spconv does. A voxel's features are the mean of its first points.
VoxelizedScan voxelize_scan(const std::string& path, const ScanSettings& settings,
                            const ModelData& data, const Index3& grid, ScalarType scalar,
                            const Communicator& ranks);

/// The same columns for a model whose input is a list: a row for each point, in the file's order.
Voxels read_scan_rows(const std::string& path, const ScanSettings& settings, const ModelData& data,
                      ScalarType scalar, const Communicator& ranks);

}  // namespace lacuna::detail
