#include "core/buffer.hpp"

#include "core/allocate.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {

template <class Device>
Buffer<char> allocate_bytes(const Exec<Device>& exec, const char* purpose, std::int64_t bytes) {
  const auto view =
      std::make_shared<Vector<char, Device>>(allocate_vector<char, Device>(exec, purpose, bytes));
  return {view->data(), bytes, view};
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

}  // namespace lacuna::detail
