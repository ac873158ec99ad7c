#include "coords/sharding/territory.hpp"

#include "coords/hash_build.hpp"
#include "coords/sharding/staging.hpp"
#include "core/instantiate.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace lacuna::detail {
namespace {

constexpr const char* name = "CoordinateSet";
constexpr int bricks_per_side = 1 << (region_shift - 2);

/// The cells of one region, or of a part of it.
struct Extents {
  std::uint32_t layers[3];  ///< a bit for each position along an axis at which it has a cell
  std::int32_t cells;
  Coordinate region;
};

LACUNA_INLINE Extents extents_of(const Coordinate& brick, std::uint64_t cells) {
  Extents own{{}, count_bits(cells), {brick.batch, {}}};
  for (int axis = 0; axis < 3; ++axis) {
    own.region.position[axis] = brick.position[axis] >> (region_shift - 2);
    for (int layer = 0; layer < 4; ++layer) {
      if ((cells >> layer * layer_step(axis) & first_layer(axis)) == 0) continue;
      own.layers[axis] |= 1U << ((brick.position[axis] & (bricks_per_side - 1)) * 4 + layer);
    }
  }
  return own;
}

/// Settles the bricks, and lists their owners in no fixed order. The size of the list is a bound.
template <class Device>
Buffer<std::int32_t> list_owners(const Exec<Device>& exec, Bricks bricks, std::int32_t* count) {
  auto list = allocate_buffer<std::int32_t, Device>(exec, name, bricks.input_rows.bound);
  std::int32_t* const owners = list.data;
  for (int step = 0; step < 2; ++step) {
    for_each_index(
        exec, "lacuna::survey::settle", bricks.unsettled(), KOKKOS_LAMBDA(std::int64_t row) {
          bricks.settle(step, row);
          if (step != 0) return;
          const bool counts = row < bricks.input_rows.bound && bricks.owner_of[row] == row &&
                              bricks.owners.keys[row].batch >= 0;
          const std::int32_t place = reserve(count, counts ? 1 : 0);
          if (counts) owners[place] = static_cast<std::int32_t>(row);
        });
  }
  // Only a long list repays the wait for its true length.
  if (list.size > (runs_on_host<Exec<Device>> ? 1 << 10 : 1 << 22))
    list.size = read_back(exec, count);
  return list;
}

/// In no fixed order. `counts` has the length of the list, and then a zero.
template <class Device>
Download<Extents, Device> list_regions(const Exec<Device>& exec, Bricks bricks,
                                       const Buffer<std::int32_t>& list, std::int32_t* counts) {
  const std::int64_t size = list.size;
  const std::int32_t* const owners = list.data;
  const auto key_storage = allocate_buffer<Coordinate, Device>(exec, name, size);
  const auto storage = allocate_buffer<Extents, Device>(exec, name, 2 * size);
  const auto owned = allocate_index<Device>(exec, name, key_storage.data, size);
  Coordinate* const keys = key_storage.data;
  Extents* const parts = storage.data;
  Extents* const regions = parts + size;
  const HashIndex index = owned.index;

  fill<Device>(exec, {with_ones(owned.slots)});
  for_each_index(
      exec, "lacuna::survey::measure", size, KOKKOS_LAMBDA(std::int64_t i) {
        if (i >= counts[0]) return;
        const std::int32_t row = owners[i];
        parts[i] = extents_of(brick_of(bricks.owners.keys[row]), bricks.by_owner[row].cells);
        keys[i] = parts[i].region;
      });
  for_each_index(
      exec, "lacuna::survey::hash", size, KOKKOS_LAMBDA(std::int64_t i) {
        if (i < counts[0]) insert_row(index, static_cast<std::int32_t>(i));
      });
  for_each_index(
      exec, "lacuna::survey::merge", size, KOKKOS_LAMBDA(std::int64_t i) {
        if (i >= counts[0]) return;
        const std::int32_t first = index.find(keys[i]);
        if (first == i) return;
        for (int axis = 0; axis < 3; ++axis)
          Kokkos::atomic_fetch_or(&parts[first].layers[axis], parts[i].layers[axis]);
        Kokkos::atomic_add(&parts[first].cells, parts[i].cells);
      });
  for_each_index(
      exec, "lacuna::survey::pack", size, KOKKOS_LAMBDA(std::int64_t i) {
        if (i < counts[0] && index.find(keys[i]) == i)
          regions[Kokkos::atomic_fetch_add(counts + 1, 1)] = parts[i];
      });
  return {exec, name, {regions, size, storage.owner}, counts + 1};
}

Box box_of(const Extents& extents, const Fold& fold) {
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t corner = std::int64_t{extents.region.position[axis]} * (1 << region_shift);
    box.low[axis] = corner + __builtin_ctz(extents.layers[axis]);
    box.high[axis] = corner + 31 - __builtin_clz(extents.layers[axis]);
  }
  box.low[3] = box.high[3] = fold.position(extents.region.batch);
  box.low[Box::sample] = box.high[Box::sample] = fold.sample(extents.region.batch);
  return box;
}

/// A box, whose bricks are the *candidates* from `first` on, in row-major order.
struct Request {
  CellBox box;
  std::int32_t first;

  [[nodiscard]] LACUNA_INLINE int candidates() const {
    return box.bricks_along(0) * box.bricks_along(1) * box.bricks_along(2);
  }
  [[nodiscard]] LACUNA_INLINE Coordinate candidate(int index) const {
    const int line = index / box.bricks_along(2);
    return {box.batch,
            {(box.low[0] >> 2) + line / box.bricks_along(1),
             (box.low[1] >> 2) + line % box.bricks_along(1),
             (box.low[2] >> 2) + index % box.bricks_along(2)}};
  }
};

CellBox folded(const Box& box, const Fold& fold) {
  CellBox cells{fold.column(static_cast<std::int32_t>(box.low[Box::sample]), box.low[3]), {}, {}};
  for (int axis = 0; axis < 3; ++axis) {
    cells.low[axis] = static_cast<std::int32_t>(box.low[axis]);
    cells.high[axis] = static_cast<std::int32_t>(box.high[axis]);
  }
  return cells;
}

/// The cells that each candidate has in its box, on the host. One launch writes them there.
template <class Device>
Buffer<char> find_candidates(const Exec<Device>& exec, const char* operation, Bricks bricks,
                             const std::vector<Request>& requests, std::int64_t total) {
  const auto uploaded = start_upload<Device>(exec, operation, requests);
  auto pinned = allocate_pinned(exec, operation, 8 * total);
  const Request* const all = uploaded.data;
  auto* const masks = reinterpret_cast<std::uint64_t*>(pinned.data);
  constexpr int threads = runs_on_host<Exec<Device>> ? 1 : 128;
  for_each_index(
      exec, "lacuna::list_within", threads * uploaded.size, KOKKOS_LAMBDA(std::int64_t i) {
        const Request own = all[i / threads];
        for (auto k = static_cast<int>(i % threads); k < own.candidates(); k += threads) {
          const Coordinate key = own.candidate(k);
          const std::uint64_t cells = bricks.find(key).cells;
          masks[own.first + k] = cells != 0 ? cells & own.box.cells_in(key) : 0;
        }
      });
  wait_for(exec);
  return pinned;
}

}  // namespace

template <class Device>
std::shared_ptr<const Territory<Device>> survey(const Exec<Device>& exec, const Coordinate* cells,
                                                std::int32_t rows, const Fold& fold,
                                                const std::function<void()>& before_waiting) {
  const Region region("lacuna::survey");
  const auto counts = allocate_buffer<std::int32_t, Device>(exec, name, 2);
  Neighbors keys;
  keys.input_index.keys = cells;
  const auto territory = std::make_shared<Territory<Device>>();
  territory->owned = build_bricks<Device>(exec, keys, {rows}, {{counts.data, 8, 0}, {}});
  territory->fold = fold;
  Bricks& bricks = territory->owned.bricks;
  const auto listed = list_regions<Device>(
      exec, bricks, list_owners<Device>(exec, bricks, counts.data), counts.data);
  if (before_waiting) before_waiting();
  std::vector<Extents> regions = listed.finish(exec);
  bricks.input_rows = {};  // nothing is left to settle
  territory->origin.record(exec);
  territory->origin.finish();

  const auto key = [](const Extents& extents) {
    const Index3& at = extents.region.position;
    return std::tuple(extents.region.batch, at[0], at[1], at[2]);
  };
  std::sort(regions.begin(), regions.end(),
            [&](const Extents& a, const Extents& b) { return key(a) < key(b); });
  std::vector<Box> boxes;
  boxes.reserve(regions.size());
  for (const Extents& extents : regions) {
    boxes.push_back(box_of(extents, fold));
    territory->cell_counts.push_back(extents.cells);
  }
  territory->boxes = BoxTree(std::move(boxes), BoxTree::Order::sorted);
  return territory;
}

template <class Device>
ByRank<BrickCells> list_within(const Exec<Device>& exec, const char* operation,
                               const Territory<Device>& territory, const ByRank<Box>& boxes,
                               const ByRank<std::int64_t>& tags) {
  constexpr std::int32_t most_at_once = 1 << 20;
  std::vector<Request> requests;
  std::vector<std::pair<std::vector<BrickCells>*, std::int64_t>> lists_and_tags;
  std::int32_t total = 0;
  const auto answer = [&] {
    const Buffer<char> found =
        find_candidates<Device>(exec, operation, territory.bricks(), requests, total);
    const auto* const masks = reinterpret_cast<const std::uint64_t*>(found.data);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const Request& request = requests[i];
      const auto [list, tag] = lists_and_tags[i];
      for (int k = 0, end = request.candidates(); k < end; ++k) {
        if (const std::uint64_t cells = masks[request.first + k]; cells != 0)
          list->push_back({request.candidate(k), cells, tag});
      }
    }
    requests.clear();
    lists_and_tags.clear();
    total = 0;
  };

  ByRank<BrickCells> lists;
  for (const auto& [rank, wanted] : boxes) {
    std::vector<BrickCells>& list = lists[rank];
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      requests.push_back({folded(wanted[i], territory.fold), total});
      lists_and_tags.emplace_back(&list, tags.empty() ? rank : tags.at(rank)[i]);
      total += requests.back().candidates();
      if (total >= most_at_once) answer();
    }
  }
  if (total > 0) answer();
  return lists;
}

#define INSTANTIATE(Device)      \
  LACUNA_COMPILE(survey<Device>) \
  LACUNA_COMPILE(list_within<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
