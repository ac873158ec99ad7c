#pragma once

#include <lacuna/core/device.hpp>

#include <cstdint>
#include <initializer_list>

namespace lacuna::detail {

/// Memory, aligned to 16 bytes, and the value to give each of its bytes.
struct Fill {
  void* data = nullptr;
  std::int64_t bytes = 0;
  std::uint8_t value = 0;
};

template <class View>
Fill with_zeros(const View& view) {
  return {view.data(), static_cast<std::int64_t>(view.size() * sizeof(typename View::value_type)),
          0};
}

/// Every bit set: -1, an empty hash slot, or a NaN.
template <class View>
Fill with_ones(const View& view) {
  return {view.data(), with_zeros(view).bytes, 0xff};
}

/// Fills up to four regions in one launch.
template <class Device>
void fill(const Exec<Device>& exec, std::initializer_list<Fill> regions);

}  // namespace lacuna::detail
