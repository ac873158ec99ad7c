#pragma once

#include <lacuna/core/device.hpp>

#include <cstdint>

namespace lacuna::detail {

struct ByteCopy {
  const void* from = nullptr;
  void* to = nullptr;
  std::int64_t bytes = 0;
};

/// Copies within the device's memory, several regions to a launch.
template <class Device>
void copy_bytes(const Exec<Device>& exec, const ByteCopy* copies, std::size_t count);

}  // namespace lacuna::detail
