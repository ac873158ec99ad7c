#include "voxels.hpp"

#include <lacuna/ops/points.hpp>

#include "coords/capped_means.hpp"
#include "on_device.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace lacuna::python {
namespace {

constexpr const char* name = "capped_voxels";

template <class T>
Array array_of(std::vector<T> values, const Shape& shape) {
  const auto held = std::make_shared<std::vector<T>>(std::move(values));
  return {held->data(), shape, element_of<T>(), host, held};
}

Voxels voxels_on_host(const Array& points, const CappedGrid& grid) {
  const std::vector<std::int32_t> extents = detail::capped_extents(grid, true);
  const auto axes = static_cast<std::int64_t>(extents.size());
  const std::int64_t rows = points.shape[0];
  const std::int64_t channels = points.shape[1];
  if (channels < axes) fail(name, "got points of ", channels, " columns, expected at least ", axes);

  const auto* const first = static_cast<const float*>(points.data);
  std::unordered_map<std::int64_t, std::int32_t> voxel_of_cell(rows);
  std::vector<std::int32_t> voxel_of_point(rows, not_found);
  std::vector<std::int32_t> cells;
  std::vector<std::int32_t> cell(axes);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t number = 0;
    for (std::int64_t axis = 0; axis < axes && number >= 0; ++axis) {
      const double index =
          std::floor((first[row * channels + axis] - static_cast<float>(grid.low[axis])) /
                     static_cast<float>(grid.voxel_size[axis]));
      const bool is_inside = index >= 0 && index < extents[axis];
      cell[axis] = is_inside ? static_cast<std::int32_t>(index) : 0;
      number = is_inside ? number * extents[axis] + cell[axis] : -1;
    }
    const auto count = static_cast<std::int32_t>(voxel_of_cell.size());
    if (number < 0 || (count == grid.max_voxels && voxel_of_cell.count(number) == 0)) continue;
    const auto [entry, is_new] = voxel_of_cell.try_emplace(number, count);
    if (is_new) cells.insert(cells.end(), cell.rbegin(), cell.rend());
    voxel_of_point[row] = entry->second;
  }

  const auto voxels = static_cast<std::int64_t>(voxel_of_cell.size());
  const std::int64_t slots = grid.max_points_per_voxel;
  std::vector<float> kept(voxels * slots * channels);
  std::vector<std::int32_t> counts(voxels);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t voxel = voxel_of_point[row];
    if (voxel == not_found || counts[voxel] == slots) continue;
    std::copy_n(first + row * channels, channels,
                &kept[(voxel * slots + counts[voxel]++) * channels]);
  }
  return {array_of(std::move(kept), {voxels, slots, channels}),
          array_of(std::move(cells), {voxels, axes}), array_of(std::move(counts), {voxels}),
          array_of(std::move(voxel_of_point), {rows})};
}

Voxels voxels_on_gpu(const Array& points, const CappedGrid& grid) {
  const Place place = points.place;
  const Entry entry(place);
  const auto& exec = entry.gpu_instance();
  const auto positions = matrix_of<float, DefaultDevice>(name, "points", points, place);
  const auto made = capped_voxels(exec, positions, grid);
  Array kept =
      take_view(remap(exec, make_row_tensor(exec, positions), made.to_slots).features(), place);
  kept.shape = {made.point_counts.extent_int(0), grid.max_points_per_voxel, points.shape[1]};
  return {kept, take_view(made.coordinates, place), take_view(made.point_counts, place),
          take_view(made.voxel_of_point, place)};
}

}  // namespace

Voxels make_voxels(const Array& points, const VoxelSettings& settings) {
  check_array(name, "points", points, Element::float32, points.place, 2);
  const CappedGrid grid{settings.voxel_size, settings.low, settings.high, settings.max_voxels,
                        settings.max_points_per_voxel};
  return points.place == host ? voxels_on_host(points, grid) : voxels_on_gpu(points, grid);
}

}  // namespace lacuna::python
