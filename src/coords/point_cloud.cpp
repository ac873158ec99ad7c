#include <lacuna/coords/point_cloud.hpp>
#include <lacuna/coords/row_list.hpp>

#include "coords/cell_groups.hpp"
#include "coords/interpolation.hpp"
#include "coords/positions.hpp"
#include "coords/set_state.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"
#include "distributed/collectives.hpp"

#include <cmath>

namespace lacuna {
namespace detail {

template <class Device>
struct CloudState {
  Buffer<Coordinate> cells;
  Buffer<double> fractions;
  CellGroups<Device> groups;
  CoordinateSet<Device> points;
  CoordinateSet<Device> voxels;
};

namespace {

constexpr const char* name = "PointCloud";

/// The lowest point with each fault, or all ones.
struct PointFaults {
  std::uint32_t bad_batch;
  std::uint32_t too_far;
};

template <class Device>
struct Locator {
  AnyPositions<Device> positions;
  const std::int32_t* batches;
  double size[3];
  double origin[3];
  Domain domain;
  std::int32_t batch_size;
  Coordinate* cells;
  double* fractions;
  PointFaults* faults;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t point) const {
    Coordinate cell{batches != nullptr ? batches[point] : 0, {}};
    if (cell.batch < 0 || cell.batch >= batch_size) {
      Kokkos::atomic_fetch_min(&faults->bad_batch, static_cast<std::uint32_t>(point));
    }
    bool is_too_far = false;
    for (int axis = 0; axis < 3; ++axis) {
      const double given = position_of(positions, point, axis);
      const double exact = (given - origin[axis]) / size[axis];
      const double extent = domain[axis].extent;
      double whole = ::floor(exact);
      fractions[3 * point + axis] = std::isfinite(exact) ? exact - whole : 0;
      if (domain[axis].boundary == Boundary::periodic) whole -= ::floor(whole / extent) * extent;
      const bool is_bounded = domain[axis].boundary == Boundary::bounded;
      if (!std::isfinite(given) || (is_bounded && !(whole >= 0 && whole < extent))) {
        cell.batch = -1;
      } else if (whole >= -0x1p31 && whole < 0x1p31 &&
                 domain[axis].contains(static_cast<std::int64_t>(whole))) {
        cell.position[axis] = static_cast<std::int32_t>(whole);
      } else {
        is_too_far = true;
      }
    }
    if (is_too_far && cell.batch >= 0) {
      Kokkos::atomic_fetch_min(&faults->too_far, static_cast<std::uint32_t>(point));
    }
    cells[point] = cell;
  }
};

/// The same places, among cells that are `factor` times finer.
struct Refiner {
  const Coordinate* cells;
  const double* fractions;
  Index3 factor;
  Coordinate* fine_cells;
  double* fine_fractions;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t point) const {
    Coordinate cell = cells[point];
    for (int axis = 0; axis < 3; ++axis) {
      const double within = fractions[3 * point + axis] * factor[axis];
      const auto whole = smaller<std::int64_t>(static_cast<std::int64_t>(within), factor[axis] - 1);
      const std::int64_t position = std::int64_t{cell.position[axis]} * factor[axis] + whole;
      if (!fits_int32(position)) cell.batch = -1;
      cell.position[axis] = static_cast<std::int32_t>(position);
      fine_fractions[3 * point + axis] = within - static_cast<double>(whole);
    }
    fine_cells[point] = cell;
  }
};

SetOptions options_of(const VoxelGrid& grid) {
  return {grid.domain, grid.batch_size, 1, false, grid.communicator};
}

void check_grid(const VoxelGrid& grid) {
  require_three_axes(name, grid.domain,
                     "give the cells to make_sparse_tensor, which can merge repeats");
  check_options(name, options_of(grid));
  agree_on(name, options_of(grid));
  for (int axis = 0; axis < 3; ++axis) {
    const double size = grid.voxel_size[axis];
    if (!(size > 0) || !std::isfinite(size) || !std::isfinite(grid.origin[axis])) {
      fail(name, "got voxel size ", size, " and origin ", grid.origin[axis], " on axis ", axis,
           ", expected finite numbers and a size above 0");
    }
    compare(grid.communicator, name, "the voxel size or origin",
            {bit_cast<std::int64_t>(size), bit_cast<std::int64_t>(grid.origin[axis] + 0.0)});
  }
}

}  // namespace
}  // namespace detail

template <class Device>
typename PointCloud<Device>::State PointCloud<Device>::create(
    const Exec<Device>& exec, const detail::AnyPositions<Device>& positions, const VoxelGrid& grid,
    const Vector<const std::int32_t, Device>& batches) {
  using namespace detail;
  return grid.communicator.together([&]() -> State {
    check_grid(grid);
    const std::int32_t points = count_points(name, positions, 3);
    if (batches.size() != 0 && batches.size() != static_cast<std::size_t>(points)) {
      fail(name, "got ", batches.size(), " batch indices, expected one for each of ", points,
           " points");
    }
    const auto cells = allocate_buffer<Coordinate, Device>(exec, name, points);
    const auto fractions = allocate_buffer<double, Device>(exec, name, std::int64_t{3} * points);
    const auto faults = allocate_buffer<PointFaults, Device>(exec, name, 1);
    fill<Device>(exec, {{faults.data, sizeof(PointFaults), 0xff}});
    const auto& size = grid.voxel_size;
    for_each_index(exec, "lacuna::PointCloud::locate", points,
                   Locator<Device>{positions,
                                   batches.size() != 0 ? batches.data() : nullptr,
                                   {size[0], size[1], size[2]},
                                   {grid.origin[0], grid.origin[1], grid.origin[2]},
                                   grid.domain,
                                   grid.batch_size,
                                   cells.data,
                                   fractions.data,
                                   faults.data});
    const Buffer<char> pinned = allocate_pinned(exec, name, sizeof(PointFaults));
    copy_to_pinned(exec, faults.data, pinned);
    const auto refuse_faults = [&] {
      const PointFaults found = *reinterpret_cast<const PointFaults*>(pinned.data);
      if (found.bad_batch != ~0U) {
        fail(name, "point ", found.bad_batch, " has batch index ",
             read_back(exec, batches.data() + found.bad_batch), ", expected one in [0, ",
             grid.batch_size, ")");
      }
      if (found.too_far != ~0U) {
        fail(name, "the cell of point ", found.too_far,
             " overflows int32; move the origin nearer, or use larger voxels");
      }
    };
    // Bad cells must not go to other ranks. On one, the wait of the grouping brings the faults.
    if (grid.communicator.is_distributed()) {
      wait_for(exec);
      refuse_faults();
    }
    const auto groups =
        group_across_ranks<Device>(exec, grid.communicator, name, cells.data, points);
    refuse_faults();
    return std::make_shared<CloudState<Device>>(CloudState<Device>{
        cells, fractions, groups, row_list<Device>(exec, points, grid.communicator),
        trusted_set<Device>(exec, groups.cells, options_of(grid))});
  });
}

template <class Device>
CoordinateSet<Device> PointCloud<Device>::points() const {
  return state_->points;
}

template <class Device>
CoordinateSet<Device> PointCloud<Device>::voxels() const {
  CoordinateSet<Device> set = state_->voxels;
  detail::TraceAccess::id(set) = trace_id_;
  return set;
}

template <class Device>
Vector<const std::int32_t, Device> PointCloud<Device>::voxel_of_point() const {
  return Kokkos::subview(state_->groups.cell_of_row, std::make_pair(0, state_->points.capacity()));
}

template <class Device>
RowMap<Device> PointCloud<Device>::link_voxels(const Exec<Device>& exec,
                                               Reduction reduction) const {
  detail::state_on(exec, state_->voxels);  // was written last, so all else is then visible too
  return detail::group_map(exec, state_->groups, state_->points, state_->voxels,
                           reduction == Reduction::first ? 1 : detail::no_limit,
                           reduction == Reduction::mean);
}

template <class Device>
RowMap<Device> PointCloud<Device>::link_points(const Exec<Device>& exec,
                                               const CoordinateSet<Device>& from,
                                               Interpolation interpolation) const {
  detail::check_same_ranks("devoxelize", from, state_->voxels);
  detail::require_three_axes("devoxelize", from.domain(), "the points have three");
  if (from.batch_size() != state_->voxels.batch_size()) {
    detail::fail("devoxelize", "got a batch size of ", from.batch_size(), ", expected the points' ",
                 state_->voxels.batch_size());
  }
  if (interpolation == Interpolation::nearest && same_coords(from, state_->voxels)) {
    return link_voxels(exec, Reduction::sum).transposed();
  }
  auto cells = state_->cells;
  auto fractions = state_->fractions;
  if (from.refinement() != 1) {
    cells = detail::allocate_buffer<Coordinate, Device>(exec, "devoxelize", cells.size);
    fractions = detail::allocate_buffer<double, Device>(exec, "devoxelize", fractions.size);
    detail::state_on(exec, state_->voxels);
    detail::for_each_index(exec, "lacuna::PointCloud::refine", cells.size,
                           detail::Refiner{state_->cells.data, state_->fractions.data,
                                           from.refinement(), cells.data, fractions.data});
  }
  return detail::interpolation_map(exec, from, {cells.data, fractions.data, from.stride()},
                                   state_->points, interpolation);
}

#define INSTANTIATE(Device) template class PointCloud<Device>;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
