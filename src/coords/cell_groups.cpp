#include "coords/cell_groups.hpp"

#include "coords/hash_build.hpp"
#include "coords/sharding/ownership.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"

namespace lacuna::detail {
namespace {

/// Links each row to its cell, if it is among the members that count.
template <class Device>
OwnedLinks link_to_cells(const Exec<Device>& exec, Links members, std::int32_t rows) {
  const auto storage = allocate_buffer<std::int32_t, Device>(exec, "RowMap", rows);
  std::int32_t* const cells = storage.data;
  fill<Device>(exec, {{cells, 4 * storage.size, 0xff}});
  for_each_index(
      exec, "lacuna::group_map::reverse", members.rows.bound, KOKKOS_LAMBDA(std::int64_t cell) {
        for (int i = 0; i < members.count(cell); ++i) {
          cells[members.sources[members.first(cell) + i]] = static_cast<std::int32_t>(cell);
        }
      });
  return single_links({rows}, storage);
}

}  // namespace

template <class Device>
CellGroups<Device> group_by_cell(const Exec<Device>& exec, const char* purpose,
                                 const Coordinate* keys, std::int32_t rows,
                                 std::int32_t most_cells) {
  CellGroups<Device> groups;
  groups.rows = rows;
  groups.cell_of_row = allocate_vector<std::int32_t, Device>(exec, purpose, rows);
  const auto owned = allocate_index<Device>(exec, purpose, keys, rows);
  const auto number_storage = allocate_buffer<std::int32_t, Device>(exec, purpose, rows + 1);
  const HashIndex index = owned.index;
  std::int32_t* const found = groups.cell_of_row.data();  // at first, each cell's first row
  std::int32_t* const numbers = number_storage.data;

  fill<Device>(exec, {with_ones(owned.slots)});
  for_each_index(
      exec, "lacuna::group_by_cell::hash", rows, KOKKOS_LAMBDA(std::int64_t row) {
        if (keys[row].batch >= 0) insert_row(index, static_cast<std::int32_t>(row));
      });
  for_each_index(
      exec, "lacuna::group_by_cell::find", rows,
      KOKKOS_LAMBDA(std::int64_t row) { found[row] = index.find(keys[row]); });
  exclusive_sum(
      exec, "lacuna::group_by_cell::number", rows, numbers,
      KOKKOS_LAMBDA(std::int64_t row) { return found[row] == row ? 1 : 0; });

  const std::int32_t count = smaller(read_back(exec, numbers + rows), most_cells);
  groups.cells = allocate_matrix<std::int32_t, Device>(exec, purpose, count, 4);
  Coordinate* const cells = as_rows(groups.cells.data());
  for_each_index(
      exec, "lacuna::group_by_cell::pack", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const std::int32_t first = found[row];
        const bool is_kept = first != not_found && numbers[first] < count;
        if (is_kept && first == row) cells[numbers[first]] = keys[row];
        found[row] = is_kept ? numbers[first] : not_found;
      });

  Links to_cells;
  to_cells.rows = {rows};
  to_cells.sources = found;
  groups.members = reverse_links<Device>(exec, to_cells, {count});
  return groups;
}

template <class Device>
CellGroups<Device> group_across_ranks(const Exec<Device>& exec, const Communicator& ranks,
                                      const char* purpose, const Coordinate* keys,
                                      std::int32_t rows) {
  if (!ranks.is_distributed()) return group_by_cell<Device>(exec, purpose, keys, rows);
  const MeetingRows met = meet_by_cell<Device>(exec, ranks, purpose, keys, rows);
  auto groups = group_by_cell<Device>(exec, purpose, met.cells.data, met.route->all_rows());
  groups.route = met.route;
  return groups;
}

template <class Device>
RowMap<Device> group_map(const Exec<Device>& exec, const CellGroups<Device>& groups,
                         const CoordinateSet<Device>& rows, const CoordinateSet<Device>& cells,
                         std::int32_t most_rows, bool averages) {
  OwnedLinks links = groups.members;
  links.most_links = most_rows;
  if (averages) divide_by_links<Device>(exec, links);
  const auto reverse = [links, count = groups.rows](const Exec<Device>& later) {
    return link_to_cells<Device>(later, static_cast<const Links&>(links), count);
  };
  return RowMapState<Device>::make(exec, rows, cells, links, reverse, groups.route);
}

#define INSTANTIATE(Device)                  \
  LACUNA_COMPILE(group_by_cell<Device>)      \
  LACUNA_COMPILE(group_across_ranks<Device>) \
  LACUNA_COMPILE(group_map<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
