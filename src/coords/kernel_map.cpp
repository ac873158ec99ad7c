#include <lacuna/coords/kernel_map.hpp>

#include "coords/describe.hpp"
#include "coords/level.hpp"
#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/halo.hpp"
#include "coords/sharding/ownership.hpp"
#include "coords/wide_bricks.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"
#include "distributed/collectives.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "KernelMap";

/// On a GPU, smaller sets lose more to the extra launches than they gain. A submanifold table
/// serves several layers, while a halving one serves one, and has few taps to skip.
std::int32_t least_rows_to_sort(const Geometry& geometry, bool is_mirrored) {
  if (geometry.taps() > 8) return is_mirrored ? 12000 : 32768;
  return is_mirrored || geometry.is_transposed() ? 32768 : 1 << 18;
}

template <class Space>
std::int64_t count_pairs(const Space& exec, Neighbors stored) {
  return sum_over(
      exec, "lacuna::KernelMap::pairs", stored.rows.bound, KOKKOS_LAMBDA(std::int64_t slot) {
        int pairs = 0;
        for (int tap = 0; tap < stored.taps; ++tap) {
          pairs += stored.table[tap * stored.pitch + slot] != not_found ? 1 : 0;
        }
        return pairs;
      });
}

template <class Space>
void list_by_row(const Space& exec, Neighbors stored, std::int32_t* list) {
  for_each_index(
      exec, "lacuna::KernelMap::neighbors", stored.rows.bound, KOKKOS_LAMBDA(std::int64_t slot) {
        if (slot >= stored.rows.get()) return;
        const std::int64_t row = stored.output_row(static_cast<std::int32_t>(slot));
        for (int tap = 0; tap < stored.taps; ++tap) {
          list[row * stored.taps + tap] = stored.table[tap * stored.pitch + slot];
        }
      });
}

/// The map's table with the ghosts in it too. `own` has the rows of this rank alone.
template <class Device, class Table>
Table whole_table(const Exec<Device>& exec, const KernelMap<Device>& map, const Table& own) {
  static_cast<void>(map.input().rows(exec));
  own->origin.make_visible_to(exec);
  if (!needs_halo(map.input(), map.geometry(), map.output())) return own;
  const auto halo = cached_halo(exec, name, map.input(), map.geometry(), map.output());
  if (!halo->ghosts) return own;
  return cached_table(exec, extend(exec, map.input(), *halo), map.geometry(), map.output());
}

/// All of hashed_neighbors() except the slots of the input's hash table.
template <class Device>
Neighbors without_index(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                        const Geometry& geometry, const CoordinateSet<Device>& output) {
  const SetState<Device>& target = state_on(exec, output);
  Neighbors hashed;
  hashed.rows = target.row_count();
  hashed.taps = geometry.taps();
  hashed.output_cells = target.rows();
  hashed.input_index.keys = state_on(exec, input).rows();
  hashed.relation = make_relation(geometry, input.domain(), output.domain());
  return hashed;
}

}  // namespace

bool is_centred(const Geometry& geometry) {
  for (int axis = 0; axis < geometry.axes(); ++axis) {
    const std::int64_t span =
        std::int64_t{geometry.kernel_4d()[axis] - 1} * geometry.dilation_4d()[axis];
    if (geometry.stride_4d()[axis] != 1 || geometry.kernel_4d()[axis] % 2 == 0 ||
        span != 2 * std::int64_t{geometry.padding_4d()[axis]}) {
      return false;
    }
  }
  // Opposite taps must lie at opposite ends of the list, with the centre between them.
  const std::int32_t taps = geometry.taps();
  for (std::int32_t index = 0; geometry.has_tap_set() && index <= taps / 2; ++index) {
    const Index3 tap = geometry.tap(index);
    const Index3 other = geometry.tap(taps - 1 - index);
    const Index3 sum(tap[0] + other[0] + 1, tap[1] + other[1] + 1, tap[2] + other[2] + 1);
    if (sum != geometry.kernel()) return false;
  }
  return taps % 2 == 1;
}

template <class Device>
void check_target(const char* operation, const CoordinateSet<Device>& input,
                  const Geometry& geometry, const CoordinateSet<Device>& output) {
  check_same_ranks(operation, input, output);
  const SetState<Device>& state = *Access::state(input);
  if (state.is_row_list() && (input.capacity() > 1 || state.ranks.total > 1) &&
      geometry.kernel_4d() != 1) {
    fail(operation, "got a list of rows, which have no neighbours; expected a set on a grid");
  }
  check_axes(operation, geometry, input.axes());
  if (output.axes() != input.axes()) {
    fail(operation, "got a target with ", output.axes(), " axes, expected the input's ",
         input.axes());
  }
  if (output.batch_size() != input.batch_size()) {
    fail(operation, "got a target of batch size ", output.batch_size(), ", expected the input's ",
         input.batch_size());
  }
  for (int axis = 0; axis < input.axes(); ++axis) {
    const Axis from = input.domain()[axis];
    const Axis to = output.domain()[axis];
    if (from.boundary != Boundary::periodic && to.boundary != Boundary::periodic) continue;
    const Axis& fine = geometry.is_transposed() ? to : from;
    const Axis& coarse = geometry.is_transposed() ? from : to;
    if (from.boundary != to.boundary ||
        fine.extent != std::int64_t{coarse.extent} * geometry.stride_4d()[axis]) {
      fail(operation, "axis ", axis, " is ", describe(from), " in the input and ", describe(to),
           " in the target, expected both periodic, with extents in the ratio of the stride ",
           geometry.stride_4d()[axis]);
    }
  }
  check_levels(operation, Level(input), geometry, Level(output));
}

template <class Device>
Neighbors hashed_neighbors(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                           const Geometry& geometry, const CoordinateSet<Device>& output) {
  Neighbors hashed = without_index(exec, input, geometry, output);
  hashed.input_index = hash_index(exec, input);
  return hashed;
}

template <class Device>
TableMethod choose_method(const CoordinateSet<Device>& input, const Geometry& geometry,
                          const CoordinateSet<Device>& output) {
  constexpr bool on_host = runs_on_host<Exec<Device>>;
  const std::int32_t rows = Access::state(output)->row_count().bound;
  TableMethod method;
  method.is_mirrored = is_own_mirror(input, geometry, output);
  const TapRelation relation = make_relation(geometry, input.domain(), output.domain());
  // Bricks cost a pass over the input, which a few output rows would not repay.
  method.uses_bricks = !steps_fourth_axis(geometry) && !geometry.has_tap_set() &&
                       (Bricks::suits(relation) || WideBricks::suits(relation)) &&
                       rows >= Access::state(input)->row_count().bound / 16;
  // The CPU kernel lists each tap's pairs, so it has no use for sorted rows. The keys of the
  // sort stand for the sides of a whole window.
  method.sorts_rows = !on_host && !geometry.has_tap_set() && geometry.taps() > 1 &&
                      rows >= least_rows_to_sort(geometry, method.is_mirrored);
  // A mirrored table of one tap looks nothing up.
  method.reads_index = !method.uses_bricks && !(method.is_mirrored && geometry.taps() == 1);
  return method;
}

template <class Device>
std::shared_ptr<const NeighborTable<Device>> cached_table(const Exec<Device>& exec,
                                                          const CoordinateSet<Device>& input,
                                                          const Geometry& geometry,
                                                          const CoordinateSet<Device>& output) {
  SetState<Device>& state = state_on(exec, input);
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  if (auto table = state.maps.find(geometry, Access::state(output))) {
    table->origin.make_visible_to(exec);
    return table;
  }
  TableMethod method = choose_method(input, geometry, output);
  if (state.territory) method.settled_bricks = &territory_of(exec, input).bricks();
  const Neighbors hashed = method.reads_index ? hashed_neighbors(exec, input, geometry, output)
                                              : without_index(exec, input, geometry, output);
  auto table = build_table<Device>(
      exec, hashed, state.row_count(), method,
      make_fourth_relation(geometry, input.domain(), output.domain(), input.batch_size()),
      geometry);
  state.maps.add(geometry, Access::state(output), table);
  return table;
}

}  // namespace detail

template <class Device>
KernelMap<Device>::KernelMap(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                             const Geometry& geometry)
    : KernelMap(exec, input, geometry, output_coords(exec, input, geometry)) {}

template <class Device>
KernelMap<Device>::KernelMap(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                             const Geometry& geometry, const CoordinateSet<Device>& target)
    : input_(input), output_(target), geometry_(geometry) {
  using namespace detail;
  checked_call<Device>(exec, name, {input, target}, {setting_of(geometry)}, [&] {
    check_target(name, input, geometry, target);
    // The plan comes first, since it waits for the device, and makes the bricks for the table.
    const auto find_table = [&] { table_ = cached_table(exec, input, geometry, target); };
    const auto halo = needs_halo(input, geometry, target)
                          ? cached_halo(exec, name, input, geometry, target, find_table)
                          : nullptr;
    find_table();
    if (!halo) return;
    const Route& route = *halo->route;
    halo_ = {route.ghost_rows, route.sent_rows.size, 0, static_cast<int>(route.receives.size())};
    if (const auto* const rim = rim_of(exec, *halo, input, target)) {
      cached_table(exec, rim->inputs, geometry, rim->outputs);
      halo_.rim_rows = rim->output_rows.size;
    }
  });
}

template <class Device>
std::int64_t KernelMap<Device>::pairs(const Exec<Device>& exec) const {
  using namespace detail;
  return together(input_, [&] {
    const auto table = whole_table(exec, *this, table_);
    const std::int64_t own =
        count_pairs(exec, table->neighbors({output_.rows(exec)}, geometry_.taps()));
    return all_reduce(input_.communicator(), name, own, Combine::sum);
  });
}

template <class Device>
Matrix<std::int32_t, Device> KernelMap<Device>::neighbors(const Exec<Device>& exec) const {
  using namespace detail;
  return together(input_, [&] {
    const auto table = whole_table(exec, *this, table_);
    const RowCount rows{output_.rows(exec)};
    const auto list = allocate_matrix<std::int32_t, Device>(exec, "KernelMap::neighbors",
                                                            output_.capacity(), geometry_.taps());
    fill<Device>(exec, {with_ones(list)});
    list_by_row(exec, table->neighbors(rows, geometry_.taps()), list.data());
    return list;
  });
}

#define INSTANTIATE(Device)                                                                      \
  template class KernelMap<Device>;                                                              \
  template detail::TableMethod detail::choose_method(                                            \
      const CoordinateSet<Device>&, const Geometry&, const CoordinateSet<Device>&);              \
  template void detail::check_target(const char*, const CoordinateSet<Device>&, const Geometry&, \
                                     const CoordinateSet<Device>&);                              \
  template detail::Neighbors detail::hashed_neighbors(                                           \
      const Exec<Device>&, const CoordinateSet<Device>&, const Geometry&,                        \
      const CoordinateSet<Device>&);                                                             \
  template std::shared_ptr<const detail::NeighborTable<Device>> detail::cached_table(            \
      const Exec<Device>&, const CoordinateSet<Device>&, const Geometry&,                        \
      const CoordinateSet<Device>&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
