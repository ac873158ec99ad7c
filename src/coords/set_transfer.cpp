#include <lacuna/coords/coordinate_set.hpp>

#include "coords/set_state.hpp"
#include "core/instantiate.hpp"
#include "core/transfer.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class To, class From>
CoordinateSet<To> mirror_set(const Exec<DefaultDevice>& device, const Exec<From>& from_exec,
                             const Exec<To>& to_exec, const CoordinateSet<From>& set) {
  const std::int32_t rows = set.rows(from_exec);
  SetState<From>& state = *Access::state(set);
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  // Tensors that share a set keep sharing one after each is copied.
  if (const auto earlier = state.mirror.lock()) {
    return Access::handle(std::static_pointer_cast<SetState<To>>(earlier));
  }
  const auto copy =
      trusted_set<To>(to_exec, transfer_rows<To>(device, state.coordinates, rows), state.options);
  state.mirror = Access::state(copy);
  return copy;
}

}  // namespace
}  // namespace detail

template <class Device>
CoordinateSet<HostDevice> to_host(const Exec<Device>& exec, const CoordinateSet<Device>& coords) {
  if constexpr (std::is_same_v<Device, HostDevice>) {
    static_cast<void>(coords.rows(exec));
    return coords;
  } else {
    return detail::mirror_set<HostDevice>(exec, exec, Exec<HostDevice>(), coords);
  }
}

CoordinateSet<DefaultDevice> to_device(const Exec<DefaultDevice>& exec,
                                       const CoordinateSet<HostDevice>& coords) {
#if LACUNA_HAS_GPU
  return detail::mirror_set<DefaultDevice>(exec, Exec<HostDevice>(), exec, coords);
#else
  return to_host(exec, coords);
#endif
}

#define INSTANTIATE(Device) \
  template CoordinateSet<HostDevice> to_host(const Exec<Device>&, const CoordinateSet<Device>&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
