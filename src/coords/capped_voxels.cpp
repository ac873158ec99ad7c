// Cells of any number of axes are numbered, and that number is split over the fields of a key.

#include <lacuna/coords/row_list.hpp>

#include "coords/capped_means.hpp"
#include "coords/cell_groups.hpp"
#include "coords/hash_build.hpp"
#include "coords/positions.hpp"
#include "core/instantiate.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* name = "capped_voxels";
constexpr int most_axes = 8;

struct Lattice {
  int axes = 0;
  bool is_float = false;  ///< as the positions are
  double low[most_axes] = {};
  double size[most_axes] = {};
  std::int32_t extent[most_axes] = {};

  template <class Real>
  [[nodiscard]] KOKKOS_INLINE_FUNCTION double cell_in(double position, int axis) const {
    const Real cells = (static_cast<Real>(position) - static_cast<Real>(low[axis])) /
                       static_cast<Real>(size[axis]);
    return ::floor(static_cast<double>(cells));
  }
};

Lattice make_lattice(const CappedGrid& grid, bool is_float) {
  const std::size_t axes = grid.voxel_size.size();
  if (axes < 1 || axes > most_axes || grid.low.size() != axes || grid.high.size() != axes) {
    fail(name, "got ", axes, " sizes, ", grid.low.size(), " lower and ", grid.high.size(),
         " upper bounds, expected 1 to ", most_axes, " of each");
  }
  if (grid.max_voxels < 1 || grid.max_points_per_voxel < 1) {
    fail(name, "got caps of ", grid.max_voxels, " voxels and ", grid.max_points_per_voxel,
         " points, expected at least 1 each");
  }
  Lattice lattice;
  lattice.axes = static_cast<int>(axes);
  lattice.is_float = is_float;
  double cells = 1;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    lattice.low[axis] = grid.low[axis];
    lattice.size[axis] = grid.voxel_size[axis];
    const double extent =
        is_float ? capped_extent<float>(grid, axis) : capped_extent<double>(grid, axis);
    cells *= extent;
    if (!(lattice.size[axis] > 0 && extent >= 1 && extent < 0x1p31 && cells < 0x1p62)) {
      fail(name, "axis ", axis, " has ", extent, " cells of size ", grid.voxel_size[axis],
           ", expected a size above 0, 1 to 2^31 - 1 cells, and fewer than 2^62 in all");
    }
    lattice.extent[axis] = static_cast<std::int32_t>(extent);
  }
  return lattice;
}

template <class Device>
void find_keys(const Exec<Device>& exec, AnyPositions<Device> positions, std::int32_t points,
               Lattice lattice, Coordinate* keys) {
  for_each_index(
      exec, "lacuna::capped_voxels::locate", points, KOKKOS_LAMBDA(std::int64_t point) {
        std::int64_t number = 0;
        bool is_inside = true;
        for (int axis = 0; axis < lattice.axes && is_inside; ++axis) {
          const double position = position_of(positions, point, axis);
          const double cell = lattice.is_float ? lattice.cell_in<float>(position, axis)
                                               : lattice.cell_in<double>(position, axis);
          is_inside = cell >= 0 && cell < lattice.extent[axis];
          if (is_inside) number = number * lattice.extent[axis] + static_cast<std::int64_t>(cell);
        }
        keys[point] = {is_inside ? 0 : -1,
                       {0, static_cast<std::int32_t>(number >> 31),
                        static_cast<std::int32_t>(number & 0x7fffffff)}};
      });
}

template <class Space>
void decode_keys(const Space& exec, const Coordinate* keys, std::int64_t voxels, Lattice lattice,
                 std::int32_t* coordinates) {
  for_each_index(
      exec, "lacuna::capped_voxels::decode", voxels, KOKKOS_LAMBDA(std::int64_t voxel) {
        std::int64_t number = std::int64_t{keys[voxel].position[1]} << 31 | keys[voxel].position[2];
        std::int32_t* const row = coordinates + voxel * (lattice.axes + 1);
        row[0] = 0;
        for (int axis = lattice.axes - 1; axis >= 0; --axis) {
          row[lattice.axes - axis] = static_cast<std::int32_t>(number % lattice.extent[axis]);
          number /= lattice.extent[axis];
        }
      });
}

template <class Space>
void fill_slots(const Space& exec, Links members, std::int32_t* counts, std::int32_t* slots,
                std::int32_t* filled) {
  for_each_index(
      exec, "lacuna::capped_voxels::slots", members.rows.bound, KOKKOS_LAMBDA(std::int64_t voxel) {
        counts[voxel] = members.count(voxel);
        for (int i = 0; i < members.most_links; ++i) {
          const std::int64_t slot = voxel * members.most_links + i;
          slots[slot] = i < counts[voxel] ? members.sources[members.first(voxel) + i] : not_found;
          filled[slot] = i < counts[voxel] ? static_cast<std::int32_t>(slot) : not_found;
        }
      });
}

template <class Device>
struct Grouped {
  CellGroups<Device> groups;
  CappedMeans<Device> means;
};

template <class Device>
Grouped<Device> group_points(const Exec<Device>& exec, const AnyPositions<Device>& positions,
                             const CappedGrid& grid) {
  const Lattice lattice = make_lattice(grid, positions.doubles.columns == 0);
  const std::int32_t count = count_points(name, positions, lattice.axes);
  const auto keys = allocate_buffer<Coordinate, Device>(exec, name, count);
  find_keys(exec, positions, count, lattice, keys.data);
  const auto groups = group_by_cell<Device>(exec, name, keys.data, count, grid.max_voxels);
  const std::int64_t voxels = groups.cells.extent(0);
  const auto coordinates =
      allocate_matrix<std::int32_t, Device>(exec, name, voxels, lattice.axes + 1);
  decode_keys(exec, as_rows(groups.cells.data()), voxels, lattice, coordinates.data());
  return {
      groups,
      {coordinates, group_map(exec, groups, row_list<Device>(exec, count),
                              row_list<Device>(exec, voxels), grid.max_points_per_voxel, true)}};
}

}  // namespace

std::vector<std::int32_t> capped_extents(const CappedGrid& grid, bool is_float) {
  const Lattice lattice = make_lattice(grid, is_float);
  return {lattice.extent, lattice.extent + lattice.axes};
}

template <class Device>
CappedMeans<Device> capped_means(const Exec<Device>& exec, const AnyPositions<Device>& positions,
                                 const CappedGrid& grid) {
  return group_points<Device>(exec, positions, grid).means;
}

template <class Device>
CappedVoxels<Device> cap_voxels(const Exec<Device>& exec, const AnyPositions<Device>& positions,
                                const CappedGrid& grid) {
  const auto [groups, means] = group_points<Device>(exec, positions, grid);
  const std::int64_t voxels = groups.cells.extent(0);
  const auto points = row_list<Device>(exec, groups.rows);
  const auto slot_list = row_list<Device>(exec, voxels * grid.max_points_per_voxel);
  const auto counts = allocate_vector<std::int32_t, Device>(exec, name, voxels);
  const auto slots = allocate_buffer<std::int32_t, Device>(exec, name, slot_list.capacity());
  const auto filled = allocate_buffer<std::int32_t, Device>(exec, name, slot_list.capacity());
  const auto voxel_list = row_list<Device>(exec, voxels);
  OwnedLinks own_slots = single_links({voxel_list.capacity()}, filled);
  own_slots.slot_step = own_slots.most_links = grid.max_points_per_voxel;
  Links members = static_cast<const Links&>(groups.members);
  members.most_links = grid.max_points_per_voxel;
  fill_slots(exec, members, counts.data(), slots.data, filled.data);
  return {means.coordinates,
          counts,
          groups.cell_of_row,
          RowMapState<Device>::make(exec, points, slot_list,
                                    single_links({slot_list.capacity()}, slots)),
          means.to_means,
          RowMapState<Device>::make(exec, slot_list, voxel_list, own_slots)};
}

#define INSTANTIATE(Device)          \
  LACUNA_COMPILE(cap_voxels<Device>) \
  LACUNA_COMPILE(capped_means<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
