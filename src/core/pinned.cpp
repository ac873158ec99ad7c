#include "core/pinned.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {

template <class Space>
Buffer<char> allocate_pinned(const Space& exec, const char* purpose, std::int64_t bytes) {
  using Device = std::conditional_t<runs_on_host<Space>, HostDevice, PinnedDevice>;
  return allocate_bytes<Device>(exec, purpose, bytes);
}

template <class Space>
void copy_to_pinned(const Space& exec, const void* source, const Buffer<char>& pinned) {
  transfer_bytes<PinnedSpace, typename Space::memory_space>(exec, source, pinned.data, pinned.size);
}

template <class Space>
void copy_from_pinned(const Space& exec, const Buffer<char>& pinned, void* destination) {
  transfer_bytes<typename Space::memory_space, PinnedSpace>(exec, pinned.data, destination,
                                                            pinned.size);
}

#define INSTANTIATE(Device)                     \
  LACUNA_COMPILE(allocate_pinned<Exec<Device>>) \
  LACUNA_COMPILE(copy_to_pinned<Exec<Device>>)  \
  LACUNA_COMPILE(copy_from_pinned<Exec<Device>>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
