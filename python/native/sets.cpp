#include <lacuna/coords/point_cloud.hpp>

#include "coords/cell_groups.hpp"
#include "values.hpp"

namespace lacuna::python {
namespace {

constexpr const char* name = "CoordinateSet";

SetOptions options_of(const Grid& grid) {
  SetOptions options{domain_of(grid.axes), grid.batch_size};
  if (grid.stride.size() != grid.axes.size() || grid.refinement.size() != grid.axes.size()) {
    fail(name, "got a stride of ", grid.stride.size(), " axes, expected ", grid.axes.size());
  }
  for (int axis = 0; axis < options.domain.axes(); ++axis) {
    (axis < 3 ? options.stride[axis] : options.fourth_stride) = grid.stride[axis];
    (axis < 3 ? options.refinement[axis] : options.fourth_refinement) = grid.refinement[axis];
  }
  return options;
}

template <class Device>
Matrix<const std::int32_t, Device> cells_in(const Array& coordinates) {
  return matrix_of<const std::int32_t, Device>(name, "coordinates", coordinates, coordinates.place);
}

}  // namespace

Domain domain_of(const Axes& axes) {
  if (axes.size() != 3 && axes.size() != 4) {
    fail(name, "got a grid of ", axes.size(), " axes, expected 3 or 4");
  }
  Domain domain = axes.size() == 4 ? Domain::unbounded_4d() : Domain();
  for (int axis = 0; axis < domain.axes(); ++axis) {
    domain[axis] = {static_cast<Boundary>(axes[axis].first), axes[axis].second};
  }
  return domain;
}

Handle make_set(const Array& coordinates, const Grid& grid) {
  return on_device(coordinates.place, [&](const auto& exec) {
    using Device = LACUNA_DEVICE_OF(exec);
    const CoordinateSet<Device> set(exec, cells_in<Device>(coordinates), options_of(grid));
    return handle_of(exec, set, coordinates.place);
  });
}

std::tuple<Handle, Handle, Handle> group_rows(const Array& coordinates, const Grid& grid) {
  return on_device(coordinates.place, [&](const auto& exec) {
    using namespace detail;
    using Device = LACUNA_DEVICE_OF(exec);
    const SetOptions options = options_of(grid);
    const auto keys = as_coordinates<Device>(exec, cells_in<Device>(coordinates), options.domain,
                                             options.batch_size);
    const std::int32_t rows = set_with_repeats<Device>(exec, keys, options).capacity();
    const auto groups = group_by_cell<Device>(exec, name, as_rows(keys.data()), rows);
    const auto list = row_list<Device>(exec, rows);
    const auto cells = trusted_set<Device>(exec, groups.cells, options);
    const auto map = [&](std::int32_t most_rows, bool averages) {
      return handle_of(exec, group_map<Device>(exec, groups, list, cells, most_rows, averages),
                       coordinates.place);
    };
    return std::make_tuple(map(1, false), map(no_limit, false), map(no_limit, true));
  });
}

Handle make_list(std::int64_t rows, bool is_of_samples, Place place) {
  return on_device(place, [&](const auto& exec) {
    using Device = LACUNA_DEVICE_OF(exec);
    return handle_of(exec,
                     is_of_samples ? sample_list<Device>(exec, rows) : row_list<Device>(exec, rows),
                     place);
  });
}

Array coordinates_of(const Handle& handle) {
  return on_device(handle.place, [&](const auto& exec) {
    const auto set = value_in<LACUNA_DEVICE_OF(exec)>(name, handle, handle.place).set();
    return copy_view(exec, set.coordinates(exec), handle.place);
  });
}

Handle make_cloud(const Array& points, const std::optional<Array>& batches, const Grid& grid,
                  const std::array<double, 3>& voxel_size, const std::array<double, 3>& origin) {
  constexpr const char* operation = "point_cloud";
  const Place place = points.place;
  return on_device(place, [&](const auto& exec) {
    using Device = LACUNA_DEVICE_OF(exec);
    const auto positions = matrix_of<const double, Device>(operation, "positions", points, place);
    Vector<const std::int32_t, Device> samples;
    if (batches)
      samples = vector_of<const std::int32_t, Device>(operation, "batches", *batches, place);
    const VoxelGrid voxels{voxel_size, origin, domain_of(grid.axes), grid.batch_size};
    return handle_of(exec, PointCloud<Device>(exec, positions, voxels, samples), place);
  });
}

}  // namespace lacuna::python
