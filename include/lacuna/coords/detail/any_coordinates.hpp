#pragma once

#include <lacuna/core/detail/any_matrix.hpp>

#include <cstdint>
#include <optional>
#include <type_traits>

namespace lacuna::detail {

/// Checks the shape, and copies rows that are not aligned for 16-byte loads.
template <class Device>
CoordinateView<Device> adopt_coordinates(const Exec<Device>& exec,
                                         const Matrix<const std::int32_t, Device>& rows);

/// Throws InvalidArgument for a value outside int32 among the active rows. Waits for `exec`.
template <class Device>
CoordinateView<Device> narrow_coordinates(const Exec<Device>& exec,
                                          const AnyMatrix<std::int64_t, Device>& rows,
                                          const std::optional<DeviceCount<Device>>& active_rows);

template <class Device, class View>
CoordinateView<Device> as_coordinates(const Exec<Device>& exec, const View& view,
                                      const std::optional<DeviceCount<Device>>& active_rows = {}) {
  using Integer = typename View::non_const_value_type;
  static_assert(std::is_same_v<Integer, std::int32_t> || std::is_same_v<Integer, std::int64_t>,
                "lacuna: coordinates are std::int32_t or std::int64_t");
  CoordinateView<Device> result;
  if constexpr (std::is_same_v<Integer, std::int64_t>) {
    result = narrow_coordinates<Device>(exec, any_matrix<Device>(view), active_rows);
  } else {
    result = adopt_coordinates<Device>(exec, as_row_major<const std::int32_t, Device>(exec, view));
  }
  return result;
}

}  // namespace lacuna::detail
