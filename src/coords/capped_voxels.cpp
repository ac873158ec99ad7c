// Cells of any number of axes are numbered, and that number is split over the fields of a key.

#include <lacuna/coords/row_list.hpp>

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
  float low[most_axes] = {};
  float size[most_axes] = {};
  std::int32_t extent[most_axes] = {};
};

Lattice make_lattice(const CappedGrid& grid) {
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
  double cells = 1;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    lattice.low[axis] = static_cast<float>(grid.low[axis]);
    lattice.size[axis] = static_cast<float>(grid.voxel_size[axis]);
    const float extent =
        std::round((static_cast<float>(grid.high[axis]) - lattice.low[axis]) / lattice.size[axis]);
    cells *= extent;
    if (!(lattice.size[axis] > 0 && extent >= 1 && extent < 0x1p31F && cells < 0x1p62)) {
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
          const auto position = static_cast<float>(position_of(positions, point, axis));
          const double cell = ::floorf((position - lattice.low[axis]) / lattice.size[axis]);
          is_inside = cell >= 0 && cell < lattice.extent[axis];
          if (is_inside) number = number * lattice.extent[axis] + static_cast<std::int64_t>(cell);
        }
        keys[point] = {is_inside ? 0 : -1,
                       {0, static_cast<std::int32_t>(number >> 31),
                        static_cast<std::int32_t>(number & 0x7fffffff)}};
      });
}

template <class Space>
void describe_voxels(const Space& exec, const Coordinate* keys, Links members, Lattice lattice,
                     std::int32_t* coordinates, std::int32_t* counts, std::int32_t* slots,
                     std::int32_t* filled) {
  for_each_index(
      exec, "lacuna::capped_voxels::describe", members.rows.bound,
      KOKKOS_LAMBDA(std::int64_t voxel) {
        std::int64_t number = std::int64_t{keys[voxel].position[1]} << 31 | keys[voxel].position[2];
        std::int32_t* const row = coordinates + voxel * (lattice.axes + 1);
        row[0] = 0;
        for (int axis = lattice.axes - 1; axis >= 0; --axis) {
          row[lattice.axes - axis] = static_cast<std::int32_t>(number % lattice.extent[axis]);
          number /= lattice.extent[axis];
        }
        counts[voxel] = members.count(voxel);
        for (int i = 0; i < members.most_links; ++i) {
          const std::int64_t slot = voxel * members.most_links + i;
          slots[slot] = i < counts[voxel] ? members.sources[members.first(voxel) + i] : not_found;
          filled[slot] = i < counts[voxel] ? static_cast<std::int32_t>(slot) : not_found;
        }
      });
}

}  // namespace

template <class Device>
CappedVoxels<Device> cap_voxels(const Exec<Device>& exec, const AnyPositions<Device>& positions,
                                const CappedGrid& grid) {
  const Lattice lattice = make_lattice(grid);
  const std::int32_t count = count_points(name, positions, lattice.axes);
  const auto keys = allocate_buffer<Coordinate, Device>(exec, name, count);
  find_keys(exec, positions, count, lattice, keys.data);
  const auto groups = group_by_cell<Device>(exec, name, keys.data, count, grid.max_voxels);

  const std::int64_t voxels = groups.cells.extent(0);
  const auto points = row_list<Device>(exec, count);
  const auto slot_list = row_list<Device>(exec, voxels * grid.max_points_per_voxel);
  const auto coordinates =
      allocate_matrix<std::int32_t, Device>(exec, name, voxels, lattice.axes + 1);
  const auto counts = allocate_vector<std::int32_t, Device>(exec, name, voxels);
  const auto slots = allocate_buffer<std::int32_t, Device>(exec, name, slot_list.capacity());
  const auto filled = allocate_buffer<std::int32_t, Device>(exec, name, slot_list.capacity());
  const auto voxel_list = row_list<Device>(exec, voxels);
  OwnedLinks own_slots = single_links({voxel_list.capacity()}, filled);
  own_slots.slot_step = own_slots.most_links = grid.max_points_per_voxel;
  Links members = static_cast<const Links&>(groups.members);
  members.most_links = grid.max_points_per_voxel;
  describe_voxels(exec, as_rows(groups.cells.data()), members, lattice, coordinates.data(),
                  counts.data(), slots.data, filled.data);
  return {coordinates,
          counts,
          groups.cell_of_row,
          RowMapState<Device>::make(exec, points, slot_list,
                                    single_links({slot_list.capacity()}, slots)),
          group_map(exec, groups, points, voxel_list, members.most_links, true),
          RowMapState<Device>::make(exec, slot_list, voxel_list, own_slots)};
}

#define INSTANTIATE(Device) LACUNA_COMPILE(cap_voxels<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
