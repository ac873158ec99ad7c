#include "core/buffer.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "core/pool.hpp"

namespace lacuna::detail {

template <class Device>
Buffer<char> allocate_bytes(const Exec<Device>& exec, const char* purpose, std::int64_t bytes) {
  const auto block =
      std::make_shared<Pool::Lease>(lease<Device>(exec, purpose, static_cast<double>(bytes)));
  return {static_cast<char*>(block->data), bytes, block};
}

template <class Device>
void upload_bytes(const Exec<Device>& exec, const void* source, void* to, std::int64_t bytes) {
  if (bytes == 0) return;
  transfer_bytes<typename Device::memory_space, Kokkos::HostSpace>(exec, source, to, bytes);
  wait_for(exec);
}

template <class Device>
void download_bytes(const Exec<Device>& exec, const void* source, void* to, std::int64_t bytes) {
  if (bytes > 0) read_back(exec, static_cast<const char*>(source), static_cast<char*>(to), bytes);
}

#define INSTANTIATE(Device)              \
  LACUNA_COMPILE(allocate_bytes<Device>) \
  LACUNA_COMPILE(upload_bytes<Device>)   \
  LACUNA_COMPILE(download_bytes<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_ON_GPU(LACUNA_COMPILE(allocate_bytes<PinnedDevice>))

}  // namespace lacuna::detail
