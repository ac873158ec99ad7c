#pragma once

#include <lacuna/coords/partition.hpp>
#include <lacuna/ops/selection.hpp>

/// Moving tensors between ranks. These wait for `exec`.
namespace lacuna {

/// `x` on balanced_coords(). `reindex(exec, y, x.coords())` brings a result back to the old owners
/// and order. `Tensor` is SparseTensor or Variable.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> balance(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  return reindex(exec, x, balanced_coords(exec, x.coords()));
}

/// The rows of all ranks, in their order, on every rank, as a tensor that is not distributed; or
/// `x` itself if it is not. For results that are small enough.
template <class T, class Device>
SparseTensor<T, Device> gather_to_all(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

}  // namespace lacuna
