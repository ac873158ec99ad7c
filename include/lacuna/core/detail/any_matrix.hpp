#pragma once

#include <lacuna/core/device.hpp>

#include <cstdint>
#include <type_traits>

namespace lacuna::detail {

/// A caller's rank-2 View of any layout, reduced to what compiled code needs.
template <class T, class Device>
struct AnyMatrix {
  const T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
};

template <class Device, class View>
AnyMatrix<typename View::non_const_value_type, Device> any_matrix(const View& view) {
  static_assert(View::traits::rank == 2, "lacuna: expected a View of rank 2");
  static_assert(Kokkos::SpaceAccessibility<Exec<Device>, typename View::memory_space>::accessible,
                "lacuna: the View is in memory that this device cannot reach; copy it first");
  std::int64_t strides[3] = {};
  view.stride(strides);
  return {view.data(), static_cast<std::int64_t>(view.extent(0)),
          static_cast<std::int64_t>(view.extent(1)), strides[0], strides[1]};
}

/// Whether a `Matrix<T, Device>` can share the View's memory.
template <class T, class Device, class View>
constexpr bool can_share = std::is_same_v<typename View::array_layout, Kokkos::LayoutRight>&&
    std::is_same_v<typename View::memory_space, typename Device::memory_space>&&
        std::is_convertible_v<typename View::value_type*, T*>;

template <class T, class Device>
Matrix<T, Device> copy_row_major(const Exec<Device>& exec, const AnyMatrix<T, Device>& source);

/// The View itself where it can be shared, and otherwise a row-major copy.
template <class T, class Device, class View>
Matrix<T, Device> as_row_major(const Exec<Device>& exec, const View& view) {
  const auto source = any_matrix<Device>(view);
  if constexpr (can_share<T, Device, View>) {
    if (source.rows < 2 || source.row_stride == source.columns) return view;
  }
  return copy_row_major(exec, source);
}

}  // namespace lacuna::detail
