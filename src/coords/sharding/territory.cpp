#include "coords/sharding/territory.hpp"

#include "coords/hash_build.hpp"
#include "coords/sharding/staging.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"

#include <algorithm>
#include <tuple>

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

/// Of a brick along an axis: how far apart its layers of bits are, and the first of them.
LACUNA_INLINE int layer_step(int axis) { return 16 >> 2 * axis; }
LACUNA_INLINE std::uint64_t first_layer(int axis) {
  return axis == 0 ? 0xffffU : (axis == 1 ? 0x000f000f000f000fU : 0x1111111111111111U);
}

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
  Coordinate low;
  Index3 high;
  std::int64_t first;
  std::int64_t tag;
};

struct Candidates {
  const Request* requests;  ///< and one more, where the last ends
  std::int64_t count;

  /// With the cells of the brick that lie in the box.
  [[nodiscard]] LACUNA_INLINE BrickCells operator[](std::int64_t candidate) const {
    std::int64_t at = 0;
    for (std::int64_t end = count; end - at > 1;) {
      const std::int64_t middle = (at + end) / 2;
      (requests[middle].first <= candidate ? at : end) = middle;
    }
    const Request& box = requests[at];
    BrickCells found{brick_of(box.low), ~std::uint64_t{0}, box.tag};
    auto rest = static_cast<int>(candidate - box.first);
    for (int axis = 2; axis >= 0; --axis) {
      const int side = (box.high[axis] >> 2) - found.brick.position[axis] + 1;
      const int step = rest % side;
      rest /= side;
      found.brick.position[axis] += step;
      std::uint64_t inside = 0;
      const int last = step == side - 1 ? box.high[axis] & 3 : 3;
      for (int layer = step == 0 ? box.low.position[axis] & 3 : 0; layer <= last; ++layer) {
        inside |= first_layer(axis) << layer * layer_step(axis);
      }
      found.cells &= inside;
    }
    return found;
  }
};

std::vector<Request> requests_for(const ByRank<Box>& boxes, const ByRank<std::int64_t>& tags,
                                  const Fold& fold) {
  std::vector<Request> requests;
  std::int64_t first = 0;
  for (const auto& [rank, list] : boxes) {
    for (std::size_t i = 0; i < list.size(); ++i) {
      const Box& box = list[i];
      const auto sample = static_cast<std::int32_t>(box.low[Box::sample]);
      Request request{
          {fold.column(sample, box.low[3]), {}}, {}, first, tags.empty() ? rank : tags.at(rank)[i]};
      std::int64_t bricks = 1;
      for (int axis = 0; axis < 3; ++axis) {
        request.low.position[axis] = static_cast<std::int32_t>(box.low[axis]);
        request.high[axis] = static_cast<std::int32_t>(box.high[axis]);
        bricks *= (box.high[axis] >> 2) - (box.low[axis] >> 2) + 1;
      }
      requests.push_back(request);
      first += bricks;
    }
  }
  requests.push_back({{}, {}, first, 0});
  return requests;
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
  territory->boxes = BoxTree(std::move(boxes));
  return territory;
}

template <class Device>
ByRank<BrickCells> list_within(const Exec<Device>& exec, const char* operation,
                               const Territory<Device>& territory, const ByRank<Box>& boxes,
                               const ByRank<std::int64_t>& tags) {
  ByRank<BrickCells> lists;
  for (const auto& entry : boxes) lists.try_emplace(entry.first);
  const std::vector<Request> requests = requests_for(boxes, tags, territory.fold);
  const std::int64_t total = requests.back().first;
  if (total == 0) return lists;
  if (!fits_int32(total)) {
    fail(operation, "other ranks ask this one for ", total,
         " bricks, expected fewer than 2^31; call balance() first");
  }

  const auto on_device = start_upload<Device>(exec, operation, requests);
  const Candidates candidates{on_device.data, on_device.size - 1};
  const auto mask_storage = allocate_buffer<std::uint64_t, Device>(exec, operation, total);
  const auto place_storage = allocate_buffer<std::int32_t, Device>(exec, operation, total + 1);
  const auto start_storage = allocate_buffer<std::int64_t, Device>(exec, operation, on_device.size);
  std::uint64_t* const masks = mask_storage.data;
  std::int32_t* const places = place_storage.data;
  std::int64_t* const own_starts = start_storage.data;
  const Bricks bricks = territory.bricks();
  for_each_index(
      exec, "lacuna::list_within::find", total, KOKKOS_LAMBDA(std::int64_t i) {
        const BrickCells candidate = candidates[i];
        masks[i] = candidate.cells & bricks.find(candidate.brick).cells;
      });
  exclusive_sum(
      exec, "lacuna::list_within::number", total, places,
      KOKKOS_LAMBDA(std::int64_t i) { return masks[i] != 0 ? 1 : 0; });
  for_each_index(
      exec, "lacuna::list_within::starts", on_device.size,
      KOKKOS_LAMBDA(std::int64_t i) { own_starts[i] = places[candidates.requests[i].first]; });

  const auto found_storage = allocate_buffer<BrickCells, Device>(exec, operation, total);
  BrickCells* const found = found_storage.data;
  for_each_index(
      exec, "lacuna::list_within::pack", total, KOKKOS_LAMBDA(std::int64_t i) {
        if (masks[i] == 0) return;
        const BrickCells candidate = candidates[i];
        found[places[i]] = {candidate.brick, masks[i], candidate.tag};
      });
  const Download<std::int64_t, Device> of_starts(exec, operation, start_storage);
  const std::vector<BrickCells> all =
      Download<BrickCells, Device>(exec, operation, found_storage, places + total).finish(exec);
  const std::vector<std::int64_t> starts = of_starts.finish(exec);
  auto start = starts.begin();
  for (const auto& [rank, list] : boxes) {
    const std::int64_t first = *start;
    start += static_cast<std::ptrdiff_t>(list.size());
    lists[rank].assign(all.begin() + first, all.begin() + *start);
  }
  return lists;
}

#define INSTANTIATE(Device)      \
  LACUNA_COMPILE(survey<Device>) \
  LACUNA_COMPILE(list_within<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
