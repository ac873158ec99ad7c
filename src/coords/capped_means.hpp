#pragma once

#include <lacuna/coords/point_cloud.hpp>

#include <cmath>

/// The parts of capped_voxels() that the program and the Python package need by themselves.
namespace lacuna::detail {

/// The cells that an axis has for positions of type `Real`. A range that ends on half a cell may
/// round one way in float and the other in double.
template <class Real>
double capped_extent(const CappedGrid& grid, std::size_t axis) {
  return std::round((static_cast<Real>(grid.high[axis]) - static_cast<Real>(grid.low[axis])) /
                    static_cast<Real>(grid.voxel_size[axis]));
}

/// The same for all axes. Throws InvalidArgument for settings that make no grid.
std::vector<std::int32_t> capped_extents(const CappedGrid& grid, bool is_float);

/// CappedVoxels without the slots, whose memory grows with `max_points_per_voxel`.
template <class Device>
struct CappedMeans {
  Matrix<std::int32_t, Device> coordinates;
  RowMap<Device> to_means;
};

template <class Device>
CappedMeans<Device> capped_means(const Exec<Device>& exec, const AnyPositions<Device>& positions,
                                 const CappedGrid& grid);

}  // namespace lacuna::detail
