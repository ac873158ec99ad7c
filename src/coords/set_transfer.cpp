#include <lacuna/coords/coordinate_set.hpp>

#include "coords/set_state.hpp"
#include "core/instantiate.hpp"
#include "core/transfer.hpp"
#include "distributed/collectives.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class To, class From, class Space>
CoordinateSet<To> mirror_set(const Space& device, const Exec<From>& from_exec,
                             const Exec<To>& to_exec, const CoordinateSet<From>& set) {
  finish_checks(from_exec, set);
  const std::int32_t rows = set.rows(from_exec);
  SetState<From>& state = *Access::state(set);
  const bool is_full = rows == set.capacity() && !state.ranks.has_spare_rows;
  if constexpr (std::is_same_v<To, From>) {
    if (is_full) return set;
  }
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  // Tensors that share a set keep sharing one after each is copied, and after a round trip.
  auto& mirror = state.template mirror<To>();
  const auto earlier = mirror.lock();
  if (!on_any_rank(set.communicator(), "to_host", !earlier)) return Access::handle(earlier);
  const auto copy =
      trusted_set<To>(to_exec, transfer_rows<To>(device, state.coordinates, rows), state.options);
  mirror = Access::state(copy);
  if (is_full) Access::state(copy)->template mirror<From>() = Access::state(set);
  return copy;
}

}  // namespace
}  // namespace detail

template <class Device>
CoordinateSet<HostDevice> to_host(const Exec<Device>& exec, const CoordinateSet<Device>& coords) {
  return detail::together(coords, [&] {
    return detail::mirror_set<HostDevice>(exec, exec, Exec<HostDevice>(), coords);
  });
}

CoordinateSet<DefaultDevice> to_device(const Exec<DefaultDevice>& exec,
                                       const CoordinateSet<HostDevice>& coords) {
  return detail::together(coords, [&] {
    return detail::mirror_set<DefaultDevice>(exec, Exec<HostDevice>(), exec, coords);
  });
}

#define INSTANTIATE(Device) \
  template CoordinateSet<HostDevice> to_host(const Exec<Device>&, const CoordinateSet<Device>&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
