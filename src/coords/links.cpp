#include "coords/links.hpp"

#include "coords/set_state.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/select.hpp"

#include <limits>

namespace lacuna::detail {
namespace {

constexpr const char* name = "RowMap";

/// Heapsort: one row may have any number of links.
KOKKOS_INLINE_FUNCTION void sort_links(std::int32_t* links, std::int32_t count) {
  const auto sift_down = [links](std::int64_t parent, std::int32_t end) {
    const std::int32_t value = links[parent];
    for (std::int64_t child = 2 * parent + 1; child < end; child = 2 * parent + 1) {
      if (child + 1 < end && links[child + 1] > links[child]) ++child;
      if (links[child] <= value) break;
      links[parent] = links[child];
      parent = child;
    }
    links[parent] = value;
  };
  for (std::int32_t parent = count / 2 - 1; parent >= 0; --parent) sift_down(parent, count);
  for (std::int32_t end = count - 1; end > 0; --end) {
    const std::int32_t largest = links[0];
    links[0] = links[end];
    links[end] = largest;
    sift_down(0, end);
  }
}

struct TouchesGhost {
  Links links;
  std::int32_t first_ghost;
  bool is_reversed;

  KOKKOS_INLINE_FUNCTION std::int32_t operator()(std::int64_t slot) const {
    if (is_reversed) return links.output_row(slot) >= first_ghost ? 1 : 0;
    const std::int32_t* const sources = links.sources + links.first(slot);
    std::int32_t last = not_found;
    for (int link = 0; link < links.count(slot); ++link) {
      last = larger(last, sources[link * links.link_step]);
    }
    return last >= first_ghost ? 1 : 0;
  }
};

template <class Device>
void list_rim(const Exec<Device>& exec, OwnedLinks& links, const Route* route, bool is_reversed) {
  if (route == nullptr || route->ghost_rows == 0) return;
  const std::int32_t slots =
      links.rows.on_device != nullptr ? read_back(exec, links.rows.on_device) : links.rows.bound;
  const auto rim = select_indices<Device>(
      exec, name, slots,
      TouchesGhost{static_cast<const Links&>(links), route->own_rows, is_reversed});
  links.rim = links.keep(rim);
  links.rim_size = static_cast<std::int32_t>(rim.size);
}

}  // namespace

template <class Device>
OwnedLinks reverse_links(const Exec<Device>& exec, const Links& links, RowCount input_rows) {
  const Links from = links;
  const std::int64_t total = std::int64_t{from.rows.bound} * from.most_links;
  if (!fits_int32(total)) fail(name, "got ", total, " links to reverse, expected fewer than 2^31");
  const std::int64_t rows = input_rows.bound;

  OwnedLinks reversed;
  reversed.rows = input_rows;
  reversed.most_links = std::numeric_limits<std::int32_t>::max();
  reversed.may_repeat = from.may_repeat;
  const auto size_storage = allocate_buffer<std::int32_t, Device>(exec, name, rows);
  std::int32_t* const sizes = size_storage.data;
  auto* const starts = reversed.keep(allocate_buffer<std::int32_t, Device>(exec, name, rows + 1));
  auto* const sources = reversed.keep(allocate_buffer<std::int32_t, Device>(exec, name, total));
  double* const weights = from.weights == nullptr
                              ? nullptr
                              : reversed.keep(allocate_buffer<double, Device>(exec, name, total));
  reversed.starts = starts;
  reversed.sources = sources;
  reversed.weights = weights;

  fill<Device>(exec, {{sizes, 4 * rows, 0}});
  for_each_index(
      exec, "lacuna::RowMap::count", total, KOKKOS_LAMBDA(std::int64_t link) {
        if (link >= std::int64_t{from.rows.get()} * from.most_links) return;
        if (from.sources[link] != not_found) Kokkos::atomic_add(sizes + from.sources[link], 1);
      });
  exclusive_sum(
      exec, "lacuna::RowMap::place", rows, starts,
      KOKKOS_LAMBDA(std::int64_t row) { return sizes[row]; });
  for_each_index(
      exec, "lacuna::RowMap::list", total, KOKKOS_LAMBDA(std::int64_t link) {
        if (link >= std::int64_t{from.rows.get()} * from.most_links) return;
        const std::int32_t row = from.sources[link];
        if (row == not_found) return;
        sources[starts[row + 1] - Kokkos::atomic_fetch_add(sizes + row, -1)] =
            static_cast<std::int32_t>(link);
      });
  for_each_index(
      exec, "lacuna::RowMap::sort", rows, KOKKOS_LAMBDA(std::int64_t row) {
        sort_links(sources + starts[row], starts[row + 1] - starts[row]);
        for (std::int32_t i = starts[row]; i < starts[row + 1]; ++i) {
          if (weights != nullptr) weights[i] = from.weights[sources[i]];
          sources[i] /= from.most_links;
        }
      });
  return reversed;
}

template <class Device>
void divide_by_links(const Exec<Device>& exec, OwnedLinks& links) {
  auto* const counts =
      links.keep(allocate_buffer<std::int64_t, Device>(exec, name, links.rows.bound));
  const Links plain = static_cast<const Links&>(links);
  for_each_index(
      exec, "lacuna::RowMap::divisors", plain.rows.bound, KOKKOS_LAMBDA(std::int64_t slot) {
        if (slot >= plain.rows.get()) return;
        const std::int32_t* const sources = plain.sources + plain.first(slot);
        std::int32_t count = 0;
        for (int link = 0; link < plain.count(slot); ++link) {
          count += sources[link * plain.link_step] != not_found ? 1 : 0;
        }
        counts[plain.output_row(slot)] = count;
      });
  links.row_divisors = counts;
}

template <class Device>
RowMap<Device> RowMapState<Device>::make(const Exec<Device>& exec,
                                         const CoordinateSet<Device>& input,
                                         const CoordinateSet<Device>& output, OwnedLinks forward,
                                         Reverse reverse, std::shared_ptr<const Route> route) {
  const auto state = std::make_shared<RowMapState>();
  state->route = std::move(route);
  state->forward = std::move(forward);
  state->reverse = std::move(reverse);
  list_rim<Device>(exec, state->forward, state->route.get(), false);
  state->forward_origin.record(exec);
  return {state, input, output, false};
}

template <class Device>
RowMap<Device> RowMapState<Device>::cached(const CoordinateSet<Device>& input,
                                           const CoordinateSet<Device>& output,
                                           const Geometry& geometry, MapKind kind, int option,
                                           const std::function<RowMap<Device>()>& make) {
  if (!input.communicator().is_distributed() && kind != MapKind::parents) return make();
  SetState<Device>& set = *Access::state(input);
  const int variant = 8 * static_cast<int>(kind) + option;
  std::unique_lock<std::recursive_mutex> lock(set.mutex);
  if (auto known = set.row_maps.find(geometry, Access::state(output), variant)) {
    return {std::move(known), input, output, false};
  }
  lock.unlock();
  RowMap<Device> made = make();
  lock.lock();
  set.row_maps.add(geometry, Access::state(output), made.state_, Stamp(input.communicator()),
                   variant);
  return made;
}

template <class Device>
Links RowMapState<Device>::links(const Exec<Device>& exec, const RowMap<Device>& map) {
  RowMapState& state = *map.state_;
  state.forward_origin.make_visible_to(exec);
  if (!map.is_transposed_) return static_cast<const Links&>(state.forward);

  const std::lock_guard<std::mutex> lock(state.mutex);
  if (!state.backward) {
    const RowCount rows =
        state.route ? RowCount{state.route->all_rows()} : row_count(exec, map.output());
    OwnedLinks reversed =
        state.reverse ? state.reverse(exec) : reverse_links<Device>(exec, state.forward, rows);
    list_rim<Device>(exec, reversed, state.route.get(), true);
    state.backward = std::move(reversed);
    state.backward->source_divisors = state.forward.row_divisors;
    state.backward->divisor = state.forward.divisor;
    state.backward_origin.record(exec);
  }
  state.backward_origin.make_visible_to(exec);
  return static_cast<const Links&>(*state.backward);
}

#define INSTANTIATE(Device)             \
  template struct RowMapState<Device>;  \
  LACUNA_COMPILE(reverse_links<Device>) \
  LACUNA_COMPILE(divide_by_links<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
