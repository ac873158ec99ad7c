#include <lacuna/coords/row_list.hpp>

#include "coords/builders.hpp"
#include "coords/links.hpp"
#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/halo.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"

namespace lacuna {
namespace detail {
namespace {

/// A window that is wider than a period meets a cell twice.
bool can_wrap(const Geometry& geometry, const Domain& input, const Domain& output) {
  const Domain& fine = geometry.is_transposed() ? output : input;
  for (int axis = 0; axis < geometry.axes(); ++axis) {
    const std::int64_t span =
        std::int64_t{geometry.kernel_4d()[axis] - 1} * geometry.dilation_4d()[axis];
    if (fine[axis].boundary == Boundary::periodic && span >= fine[axis].extent) return true;
  }
  return false;
}

template <class Device>
OwnedLinks table_links(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                       const Geometry& geometry, const CoordinateSet<Device>& output) {
  const auto table = cached_table(exec, input, geometry, output);
  OwnedLinks links;
  links.owners.push_back(table);
  links.rows = row_count(exec, output);
  links.may_repeat = can_wrap(geometry, input.domain(), output.domain());
  links.sources = table->table.data();
  links.order = table->order.data();
  links.most_links = geometry.taps();
  links.link_step = table->pitch;
  return links;
}

}  // namespace
}  // namespace detail

template <class Device>
RowMap<Device> detail::link_windows(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                    const Geometry& geometry, const CoordinateSet<Device>& target,
                                    Divisor divisor) {
  check_target("window_map", input, geometry, target);
  const auto make = [&] {
    const auto halo = needs_halo(input, geometry, target)
                          ? cached_halo(exec, "window_map", input, geometry, target)
                          : nullptr;
    const bool has_ghosts = halo && halo->ghosts;
    const CoordinateSet<Device> source = has_ghosts ? extend(exec, input, *halo) : input;
    OwnedLinks links = table_links(exec, source, geometry, target);
    if (divisor == Divisor::active) divide_by_links<Device>(exec, links);
    if (divisor == Divisor::window) links.divisor = geometry.taps();
    if (has_ghosts) links.owners.push_back(Access::state(source));
    const auto reverse = [back = is_own_mirror(source, geometry, target) ? geometry
                                                                         : geometry.inverse(),
                          from = std::weak_ptr(Access::state(target)),
                          onto = std::weak_ptr(Access::state(source))](const Exec<Device>& later) {
      return table_links(later, Access::handle(from.lock()), back, Access::handle(onto.lock()));
    };
    return RowMapState<Device>::make(exec, input, target, links, reverse,
                                     halo ? halo->route : nullptr);
  };
  return RowMapState<Device>::cached(input, target, geometry, MapKind::windows,
                                     static_cast<int>(divisor), make);
}

template <class Device>
RowMap<Device> detail::link_samples(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                    Divisor divisor) {
  if (divisor == Divisor::window) {
    fail("sample_map", "got Divisor::window, expected none or active: a sample has no window");
  }
  checked_rows(exec, input);  // batch indices become addresses, so they must be checked
  OwnedLinks links;
  links.rows = {input.batch_size()};
  links.sums_samples = true;
  if (divisor == Divisor::active) links.row_divisors = links.keep(sample_sizes(exec, input));
  const auto read_batch_column = [input](const Exec<Device>& later) {
    OwnedLinks batches;
    batches.rows = row_count(later, input);
    batches.sources = reinterpret_cast<const std::int32_t*>(samples_of(later, input));
    batches.slot_step = 4;
    return batches;
  };
  return RowMapState<Device>::make(exec, input, sample_list<Device>(exec, input.batch_size()),
                                   links, read_batch_column);
}

#define INSTANTIATE(Device)                    \
  LACUNA_COMPILE(detail::link_windows<Device>) \
  LACUNA_COMPILE(detail::link_samples<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
