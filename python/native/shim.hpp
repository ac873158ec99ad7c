// A frame's sets and maps take about a hundred blocks of memory, and a call into Python doubles the
// cost of each. Recent versions of PyTorch offer the same calls in their stable C interface.

#pragma once

#include "runtime.hpp"

#include <array>
#include <atomic>
#include <optional>

namespace lacuna::python {

/// Of aoti_torch_get_current_cuda_stream, and of aoti_torch_cuda_caching_allocator_raw_alloc and
/// _raw_delete. Each returns 0 if it succeeds.
using ShimAddresses = std::array<std::uintptr_t, 3>;

/// What the C functions cannot do, or fail to do, is left to `python`, which can also say why.
inline Framework through_shim(const Framework& python, const ShimAddresses& addresses) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  const auto stream_on = reinterpret_cast<std::int32_t (*)(std::int32_t, void**)>(addresses[0]);
  const auto allocate = reinterpret_cast<std::int32_t (*)(std::uint64_t, void**)>(addresses[1]);
  const auto deallocate = reinterpret_cast<std::int32_t (*)(void*)>(addresses[2]);

  Framework direct = python;
  // Every call that allocates has first asked for its thread's stream.
  thread_local std::optional<std::uintptr_t> current;
  direct.current_stream = [=](int device) {
    void* stream = nullptr;
    const bool is_found = stream_on(device, &stream) == 0;
    current = is_found ? reinterpret_cast<std::uintptr_t>(stream) : python.current_stream(device);
    return *current;
  };
  // The first block must come through Python, which starts PyTorch's allocator.
  const auto has_started = std::make_shared<std::atomic<bool>>(false);
  direct.allocate = [=](std::size_t bytes, std::uintptr_t stream) {
    constexpr std::size_t most_bytes = 64 << 20;  // larger ones may well fail, which C would print
    void* data = nullptr;
    if (*has_started && bytes <= most_bytes && current == stream && allocate(bytes, &data) == 0) {
      return reinterpret_cast<std::uintptr_t>(data);
    }
    const std::uintptr_t address = python.allocate(bytes, stream);
    *has_started = true;
    return address;
  };
  direct.deallocate = [=](std::uintptr_t data) { deallocate(reinterpret_cast<void*>(data)); };
  // NOLINTEND(performance-no-int-to-ptr)
  return direct;
}

}  // namespace lacuna::python
