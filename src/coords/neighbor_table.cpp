// A source, such as Bricks or FoundRows, gives the neighbours of any one row. Rows are sorted by
// what it says, and then read from it into the tap-major table.

#include "coords/neighbor_table.hpp"

#include "coords/brick_reader.hpp"
#include "coords/found_rows.hpp"
#include "coords/parent_rows.hpp"
#include "coords/row_order.hpp"
#include "coords/tap_group.hpp"
#include "coords/wide_bricks.hpp"
#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

template <class Space>
void look_up_rows(const Space& exec, Neighbors hashed, bool is_mirrored, FoundRows found) {
  // A GPU thread takes a few taps at once, and a CPU thread a whole row, one tap after another.
  constexpr int burst = runs_on_host<Space> ? 1 : 3;
  const int taps = hashed.taps;
  const int searched_taps = is_mirrored ? taps / 2 : taps;
  const int parts = runs_on_host<Space> ? 1 : larger(ceil_divide(searched_taps, burst), 1);
  for_each_index(
      exec, "lacuna::KernelMap::look_up", std::int64_t{hashed.rows.bound} * parts,
      KOKKOS_LAMBDA(std::int64_t i) {
        const auto row = static_cast<std::int32_t>(i / parts);
        if (row >= hashed.rows.get()) return;
        const auto part = static_cast<int>(i - std::int64_t{row} * parts);
        if (is_mirrored && part == 0) found.at(row, taps / 2) = row;
        for (int first = part * burst; first < searched_taps; first += parts * burst) {
          std::int32_t sources[burst];
          hashed.look_up(row, first, searched_taps - first, sources);
          LACUNA_UNROLL
          for (int t = 0; t < burst; ++t) {
            if (first + t >= searched_taps || (is_mirrored && sources[t] == not_found)) continue;
            found.at(row, first + t) = sources[t];
            if (is_mirrored) found.at(sources[t], taps - 1 - first - t) = row;
          }
        }
      });
}

/// The same for the taps of a tap set.
template <class Space>
void look_up_tap_set(const Space& exec, Neighbors hashed, const Geometry& geometry,
                     bool is_mirrored, FoundRows found) {
  const int taps = hashed.taps;
  const int searched_taps = is_mirrored ? taps / 2 : taps;
  for (int first = 0; first == 0 || first < searched_taps; first += TapGroup::most) {
    const TapGroup group(geometry, first, searched_taps);
    for_each_index(
        exec, "lacuna::KernelMap::look_up", hashed.rows.bound, KOKKOS_LAMBDA(std::int64_t i) {
          const auto row = static_cast<std::int32_t>(i);
          if (row >= hashed.rows.get()) return;
          if (is_mirrored && first == 0) found.at(row, taps / 2) = row;
          for (int t = 0; t < group.count; ++t) {
            Coordinate cell;
            const bool exists =
                hashed.relation.input_cell(hashed.output_cells[row], group.taps[t], cell);
            const std::int32_t source = exists ? hashed.input_index.find(cell) : +not_found;
            if (is_mirrored && source == not_found) continue;
            found.at(row, first + t) = source;
            if (is_mirrored) found.at(source, taps - 1 - first - t) = row;
          }
        });
  }
}

/// The same on four axes. A thread moves a row by one tap of the fourth axis, and looks up the taps
/// of the other three from there.
template <class Space>
void look_up_folded_rows(const Space& exec, Neighbors hashed, FourthRelation fourth,
                         bool is_mirrored, FoundRows found) {
  constexpr int burst = runs_on_host<Space> ? 1 : 3;
  const int taps = hashed.taps;
  const int steps = fourth.along.taps;
  const int searched_taps = is_mirrored ? taps / 2 : taps;
  for_each_index(
      exec, "lacuna::KernelMap::look_up", std::int64_t{hashed.rows.bound} * steps,
      KOKKOS_LAMBDA(std::int64_t i) {
        const auto row = static_cast<std::int32_t>(i / steps);
        if (row >= hashed.rows.get()) return;
        const auto step = static_cast<int>(i - std::int64_t{row} * steps);
        if (is_mirrored && step == 0) found.at(row, taps / 2) = row;
        Coordinate cell = hashed.output_cells[row];
        if (!fourth.follow(!fourth.is_transposed, cell.batch, step, cell.batch)) return;
        Neighbors around = hashed;
        around.output_cells = &cell;
        const int count = (searched_taps - step + steps - 1) / steps;
        for (int first = 0; first < count; first += burst) {
          std::int32_t sources[burst];
          around.look_up(0, first, count - first, sources);
          LACUNA_UNROLL
          for (int t = 0; t < burst; ++t) {
            if (sources[t] == not_found) continue;
            const int tap = (first + t) * steps + step;
            found.at(row, tap) = sources[t];
            if (is_mirrored) found.at(sources[t], taps - 1 - tap) = row;
          }
        }
      });
}

/// For a small window whose rows keep their order. It looks each row up as it is read, which saves
/// a launch.
template <class Space>
struct LookedUpRows {
  static constexpr int most_taps = 8;
  Neighbors hashed;

  LACUNA_INLINE void read(std::int32_t row, int /*first_tap*/, int taps,
                          std::int32_t (&values)[32]) const {
    constexpr int burst = runs_on_host<Space> ? 1 : most_taps;
    LACUNA_UNROLL
    for (int first = 0; first < most_taps; first += burst) {
      if (first >= taps) continue;
      std::int32_t sources[burst];
      hashed.look_up(row, first, taps - first, sources);
      LACUNA_UNROLL
      for (int t = 0; t < burst; ++t) values[first + t] = sources[t];
    }
  }
};

/// Writes one slot's entries for up to 32 taps, and returns the taps that it uses.
template <class Source>
KOKKOS_FORCEINLINE_FUNCTION std::uint32_t write_slot(const Source& source, const Neighbors& stored,
                                                     std::int32_t slot, int first_tap,
                                                     std::int32_t* table) {
  const int taps = smaller(+Neighbors::group, stored.taps - first_tap);
  std::int32_t sources[Neighbors::group];
  LACUNA_UNROLL
  for (std::int32_t& none : sources) none = not_found;
  if (slot < stored.rows.get()) source.read(stored.output_row(slot), first_tap, taps, sources);

  // A product for each address would be a quarter of a GPU's instructions for the slot.
  std::uint32_t mask = 0;
  std::int32_t* entry = table + first_tap * stored.pitch + slot;
  LACUNA_UNROLL
  for (int t = 0; t < Neighbors::group; ++t) {
    if (t >= taps) break;
    if (t > 0) entry += stored.pitch;
    *entry = sources[t];
    mask |= (sources[t] != not_found ? 1U : 0U) << t;
  }
  return mask;
}

template <class Space, class Source>
void write_table(const Space& exec, Source source, Neighbors stored, std::int32_t* table,
                 std::uint32_t* masks) {
  constexpr int group = Neighbors::group;
  static_assert(group == warp_size);
  if constexpr (runs_on_host<Space> && std::is_same_v<Source, Bricks>) {
    if (stored.order == nullptr) return read_bricks_on_host(exec, source, stored, table, masks);
  }
  // A CPU thread takes all the slots of a mask, because an atomic waits for the stores before it.
  constexpr int own_slots = runs_on_host<Space> ? group : 1;
  for_each_index(
      exec, "lacuna::KernelMap::write", stored.pitch / own_slots, KOKKOS_LAMBDA(std::int64_t i) {
        const auto first_slot = static_cast<std::int32_t>(i * own_slots);
        const bool is_read = first_slot / group * group < stored.rows.get() + Neighbors::overhang;
        for (int first_tap = 0; first_tap < stored.taps; first_tap += group) {
          std::uint32_t mask = 0;
          for (int own = 0; is_read && own < own_slots; ++own)
            mask |= write_slot(source, stored, first_slot + own, first_tap, table);
          store_bits(masks + first_tap / group * (stored.pitch / group) + first_slot / group, mask);
        }
      });
}

template <class Space, class Source>
void settle_in_steps(const Space& exec, Source source) {
  for (int step = 0; step < 2; ++step) {
    for_each_index(
        exec, "lacuna::KernelMap::settle", source.unsettled(),
        KOKKOS_LAMBDA(std::int64_t i) { source.settle(step, i); });
  }
}

template <class Space, class Source>
void settle(const Space& exec, Source source) {
  if constexpr (runs_on_host<Space> && std::is_base_of_v<Bricks, Source>) {
    settle_on_host(exec, source);
  } else {
    settle_in_steps(exec, source);
  }
}

}  // namespace

template <class Device>
std::shared_ptr<const NeighborTable<Device>> build_table(const Exec<Device>& exec,
                                                         const Neighbors& hashed,
                                                         RowCount input_rows, TableMethod method,
                                                         const FourthRelation& fourth,
                                                         const Geometry& geometry) {
  constexpr int group = Neighbors::group;
  const Region region("lacuna::KernelMap");
  const std::int64_t rows = hashed.rows.bound;
  const std::int64_t taps = hashed.taps;

  auto map = std::make_shared<NeighborTable<Device>>();
  // An odd number of groups, or the taps of one slot could all fall in one cache set.
  map->pitch = (round_up(rows, group) + Neighbors::overhang) | group;
  map->table = allocate_vector<std::int32_t, Device>(exec, name, taps * map->pitch);
  map->masks = allocate_vector<std::uint32_t, Device>(
      exec, name, ceil_divide(taps, group) * (map->pitch / group));
  const Fill masks = overwrites_bits<Exec<Device>> ? Fill() : with_zeros(map->masks);
  const auto write = [&](const auto& source) {
    write_table(exec, source, map->neighbors(hashed.rows, hashed.taps), map->table.data(),
                map->masks.data());
    map->origin.record(exec);
    return map;
  };
  const auto write_at_once = [&](const auto& source) {
    fill<Device>(exec, {masks});
    return write(source);
  };

  const bool is_window = !fourth.steps && !geometry.has_tap_set();
  if (is_window && ParentRows::suits(hashed.relation)) {
    if (!method.sorts_rows) return write_at_once(LookedUpParents{hashed});
    const auto parents = allocate_buffer<ParentRows::Parent, Device>(exec, name, rows);
    map->order = order_by_parents<Device>(exec, hashed, parents.data, masks);
    return write(ParentRows{parents.data});
  }
  using Small = LookedUpRows<Exec<Device>>;
  if (is_window && taps <= Small::most_taps && !method.sorts_rows && !method.is_mirrored &&
      !method.uses_bricks) {
    return write_at_once(Small{hashed});
  }

  // To sort rows, the fourth axis counts as a part of the third.
  TapRelation shape = hashed.relation;
  shape.axes[2].taps *= fourth.along.taps;
  Vector<std::int32_t, Device> counts;
  if (method.sorts_rows)
    counts =
        allocate_vector<std::int32_t, Device>(exec, name, count_order_buckets(hashed.rows, shape));
  const auto store = [&](const auto& source) {
    if (method.sorts_rows) {
      map->order = order_by_taps<Device>(exec, source, hashed.output_cells, hashed.rows, shape,
                                         counts.data());
    } else {
      settle(exec, source);
    }
    write(source);
  };

  const auto store_bricks = [&](const Bricks& bricks) {
    if (Bricks::suits(hashed.relation)) return store(bricks);
    store(WideBricks{bricks});
  };

  if (method.uses_bricks && method.settled_bricks != nullptr) {
    fill<Device>(exec, {masks, with_zeros(counts)});
    Bricks bricks = *method.settled_bricks;
    bricks.output_cells = hashed.output_cells;
    bricks.relation = hashed.relation;
    store_bricks(bricks);
  } else if (method.uses_bricks) {
    store_bricks(
        build_bricks<Device>(exec, hashed, input_rows, {masks, with_zeros(counts)}).bricks);
  } else {
    const std::int64_t row_pitch = round_up(taps, FoundRows::quad);
    const auto list = allocate_vector<std::int32_t, Device>(exec, name, rows * row_pitch);
    const auto& axes = shape.axes;
    const FoundRows found{list.data(), row_pitch, {axes[0].taps, axes[1].taps, axes[2].taps}};
    fill<Device>(exec, {masks, with_zeros(counts),
                        method.is_mirrored || fourth.steps ? with_ones(list) : Fill()});
    if (fourth.steps) {
      look_up_folded_rows(exec, hashed, fourth, method.is_mirrored, found);
    } else if (geometry.has_tap_set()) {
      look_up_tap_set(exec, hashed, geometry, method.is_mirrored, found);
    } else {
      look_up_rows(exec, hashed, method.is_mirrored, found);
    }
    store(found);
  }
  return map;
}

#define INSTANTIATE(Device)                                                                \
  template std::shared_ptr<const NeighborTable<Device>> build_table<Device>(               \
      const Exec<Device>&, const Neighbors&, RowCount, TableMethod, const FourthRelation&, \
      const Geometry&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
