#pragma once

#include <lacuna/coords/domain.hpp>
#include <lacuna/core/detail/any_matrix.hpp>

#include <cstdint>
#include <optional>
#include <type_traits>

namespace lacuna::detail {

/// Checks the shape, and copies rows that are not aligned for 16-byte loads. Rows for a 4D domain
/// are packed into four columns, without waiting.
template <class Device>
CoordinateView<Device> adopt_coordinates(const Exec<Device>& exec,
                                         const Matrix<const std::int32_t, Device>& rows,
                                         const Domain& domain, std::int32_t batch_size);

/// Checks the shape, and throws InvalidArgument for a value outside int32 among the active rows.
/// Waits for `exec`.
template <class Device>
Matrix<const std::int32_t, Device> narrow_coordinates(
    const Exec<Device>& exec, const AnyMatrix<std::int64_t, Device>& rows, int axes,
    const std::optional<DeviceCount<Device>>& active_rows);

/// A caller's coordinates, as a set with this domain and batch size stores them.
template <class Device, class View>
CoordinateView<Device> as_coordinates(const Exec<Device>& exec, const View& view,
                                      const Domain& domain = {}, std::int32_t batch_size = 1,
                                      const std::optional<DeviceCount<Device>>& active_rows = {}) {
  using Integer = typename View::non_const_value_type;
  static_assert(std::is_same_v<Integer, std::int32_t> || std::is_same_v<Integer, std::int64_t>,
                "lacuna: coordinates are std::int32_t or std::int64_t");
  Matrix<const std::int32_t, Device> rows;
  if constexpr (std::is_same_v<Integer, std::int64_t>) {
    rows = narrow_coordinates<Device>(exec, any_matrix<Device>(view), domain.axes(), active_rows);
  } else {
    rows = as_row_major<const std::int32_t, Device>(exec, view);
  }
  return adopt_coordinates<Device>(exec, rows, domain, batch_size);
}

}  // namespace lacuna::detail
