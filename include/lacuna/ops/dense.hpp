#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

namespace lacuna {

enum class Channels {
  first,  ///< [batch, channel, a0, a1, a2]
  last,   ///< [batch, a0, a1, a2, channel]
};

template <class T, class Device = DefaultDevice>
using Dense = Kokkos::View<T*****, Kokkos::LayoutRight, Device>;

/// The whole grid, with zeros in inactive cells. No axis may be unbounded. A View cannot carry a
/// deferred fault, so this waits for `exec` if `x.rows(exec)` would. Every rank gets the whole
/// grid, which no other operation but gather_to_all() gives it.
template <class T, class Device>
Dense<T, Device> to_dense(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                          Channels channels = Channels::first);

/// The values of a dense grid at the rows of `coords`. This is the adjoint of to_dense(), whose
/// shape `dense` must have. Waits for `exec` if `coords.rows(exec)` would.
template <class T, class Device>
SparseTensor<T, Device> read_dense(const Exec<Device>& exec,
                                   const detail::RowMajor<Dense<const T, Device>>& dense,
                                   const CoordinateSet<Device>& coords,
                                   Channels channels = Channels::first);

namespace detail {
template <class T, class Device>
SparseTensor<T, Device> sparsify(const Exec<Device>& exec,
                                 const RowMajor<Dense<const T, Device>>& dense, Channels channels);
}  // namespace detail

/// The cells of a row-major rank-5 View that have any non-zero channel, in lexicographic order, on
/// a bounded domain. Waits for `exec`.
template <class Space, class View>
SparseTensor<typename View::non_const_value_type, detail::DeviceOf<Space>> from_dense(
    const Space& exec, const View& dense, Channels channels = Channels::first) {
  return detail::sparsify<typename View::non_const_value_type, detail::DeviceOf<Space>>(exec, dense,
                                                                                        channels);
}

}  // namespace lacuna
