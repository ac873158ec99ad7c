#pragma once

#include "io/voxel_files.hpp"

namespace lacuna::detail {

/// Lists are in the order x, y, z.
struct ScanSettings {
  std::vector<double> voxel_size;
  std::vector<double> range;    ///< the three lower bounds, and then the upper ones
  std::int32_t max_points = 0;  ///< 0 for what detectors are trained with
  std::optional<bool> is_xyz;   ///< in place of what the model says
};

/// The extents that the range has, in the order of the model's axes.
Index3 grid_of(const ScanSettings& settings, const Graph& graph);

/// Collective. Reads a raw scan with a column for each channel of the model's input, and voxelises
/// it as spconv does. A voxel's features are the mean of its first points.
Voxels voxelize_scan(const std::string& path, const ScanSettings& settings, const Graph& graph,
                     ScalarType scalar, const Communicator& ranks);

}  // namespace lacuna::detail
