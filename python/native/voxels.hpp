// spconv's voxeliser. See capped_voxels().

#pragma once

#include "array.hpp"

#include <tuple>

namespace lacuna::python {

struct VoxelSettings {
  std::vector<double> voxel_size;
  std::vector<double> low;
  std::vector<double> high;
  std::int32_t max_voxels = 0;
  std::int32_t max_points_per_voxel = 0;
};

/// The kept points as [voxels, points, channels], the cells with their axes reversed, the number of
/// points in each, and the voxel of each point or -1. On a GPU the cells follow a batch column.
using Voxels = std::tuple<Array, Array, Array, Array>;

/// Points are float32. Those in host memory take a serial loop that needs no Kokkos, because data
/// loaders call this in forked workers, where a Kokkos for GPUs cannot start.
Voxels make_voxels(const Array& points, const VoxelSettings& settings);

}  // namespace lacuna::python
