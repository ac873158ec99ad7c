#pragma once

#include <lacuna/core/device.hpp>
#include <lacuna/core/inline.hpp>

#include <cstdint>
#include <type_traits>

/// A caller's Views, reduced to what compiled code needs.
namespace lacuna::detail {

template <class Device, class View>
constexpr void require_reachable() {
  static_assert(Kokkos::SpaceAccessibility<Exec<Device>, typename View::memory_space>::accessible,
                "lacuna: the View is in memory that this device cannot reach; copy it first");
}

/// Up to three axes of any layout. A missing axis has extent 1.
template <class T>
struct Strided {
  T* data = nullptr;
  std::int64_t extents[3] = {1, 1, 1};
  std::int64_t strides[3] = {1, 1, 1};

  LACUNA_INLINE T& operator()(std::int64_t i, std::int64_t j = 0, std::int64_t k = 0) const {
    return data[i * strides[0] + j * strides[1] + k * strides[2]];
  }
};

template <class T, class Device, int least_rank, int most_rank, class View>
Strided<T> strided(const View& view) {
  constexpr int rank = View::traits::rank;
  static_assert(rank >= least_rank && rank <= most_rank, "lacuna: the View has the wrong rank");
  static_assert(std::is_convertible_v<typename View::value_type*, T*>,
                "lacuna: the View has the wrong value type, or is const and would be written");
  require_reachable<Device, View>();
  Strided<T> reduced{view.data()};
  for (int axis = 0; axis < rank; ++axis) {
    reduced.extents[axis] = static_cast<std::int64_t>(view.extent(axis));
    reduced.strides[axis] = static_cast<std::int64_t>(view.stride(axis));
  }
  return reduced;
}

/// Adjacent integers of 32 or 64 bits. `Void` is const unless they are written.
template <class Void>
struct IndexArray {
  Void* data = nullptr;
  std::int64_t size = 0;
  bool is_wide = false;

  LACUNA_INLINE std::int64_t operator[](std::int64_t i) const {
    return is_wide ? static_cast<const std::int64_t*>(data)[i]
                   : static_cast<const std::int32_t*>(data)[i];
  }
  LACUNA_INLINE void set(std::int64_t i, std::int64_t value) const {
    if (is_wide) {
      static_cast<std::int64_t*>(data)[i] = value;
    } else {
      static_cast<std::int32_t*>(data)[i] = static_cast<std::int32_t>(value);
    }
  }
};

template <class Void, class Device, class View>
IndexArray<Void> index_array(const View& view) {
  using Index = typename View::value_type;
  static_assert(std::is_integral_v<Index> && (sizeof(Index) == 4 || sizeof(Index) == 8),
                "lacuna: expected integers of 32 or 64 bits");
  static_assert(
      View::traits::rank == 1 && !std::is_same_v<typename View::array_layout, Kokkos::LayoutStride>,
      "lacuna: expected a contiguous View of rank 1");
  require_reachable<Device, View>();
  return {view.data(), static_cast<std::int64_t>(view.extent(0)), sizeof(Index) == 8};
}

}  // namespace lacuna::detail
