#pragma once

#include "array.hpp"

#include <array>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

namespace lacuna::python {

/// For each axis its Boundary, as a number, and its extent.
using Axes = std::vector<std::pair<int, std::int32_t>>;

/// A set, a row map or a point cloud. The other members describe the set, the map's output or the
/// cloud's voxels.
struct Handle : Opaque {
  std::uintptr_t identity = 0;
  std::int32_t rows = 0;
  std::int32_t batch_size = 1;
  bool is_list = false;
  Axes axes = {};
  std::vector<std::int32_t> stride = {};
  std::vector<std::int32_t> refinement = {};
};

struct Grid {
  Axes axes;
  std::int32_t batch_size = 1;
  std::vector<std::int32_t> stride;
  std::vector<std::int32_t> refinement;
};

/// Refuses repeated coordinates.
Handle make_set(const Array& coordinates, const Grid& grid);

/// Three maps from the list of the given rows to their distinct cells, which take each cell's first
/// row, its sum and its mean. The cells are in the order of their first rows.
std::tuple<Handle, Handle, Handle> group_rows(const Array& coordinates, const Grid& grid);

Handle make_list(std::int64_t rows, bool is_of_samples, Place place);

/// A copy.
Array coordinates_of(const Handle& handle);

Handle make_cloud(const Array& points, const std::optional<Array>& batches, const Grid& grid,
                  const std::array<double, 3>& voxel_size, const std::array<double, 3>& origin);

}  // namespace lacuna::python
