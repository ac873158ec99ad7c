#pragma once

#include <lacuna/core/device.hpp>

#include <type_traits>

namespace lacuna::detail {

/// A parameter that takes any View convertible to `Target`, except a strided one. Kokkos would
/// compile that conversion and then abort in it.
template <class Target>
struct RowMajorOf : Target {
  RowMajorOf() = default;

  template <class View, class = typename View::array_layout>
  RowMajorOf(const View& view) : Target(view) {
    static_assert(!std::is_same_v<typename View::array_layout, Kokkos::LayoutStride>,
                  "lacuna: expected a row-major View; copy a strided one first, or for features "
                  "use make_sparse_tensor");
  }
};

/// Takes no part in template deduction.
template <class Target>
using RowMajor = NonDeduced<RowMajorOf<Target>>;

}  // namespace lacuna::detail
