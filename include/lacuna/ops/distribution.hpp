#pragma once

#include <lacuna/coords/partition.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/selection.hpp>

/// Moving tensors between ranks. These wait for `exec`.
namespace lacuna {

/// `x` on balanced_coords(). `reindex(exec, y, x.coords())` brings a result back to the old owners
/// and order. `Tensor` is SparseTensor or Variable.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> balance(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("balance");
  return reindex(exec, x, balanced_coords(exec, x.coords()));
}

/// The rows of all ranks, in their order, on every rank, as a tensor that is not distributed; or
/// `x` itself if it is not, and its sums are the usual ones. For results that are small enough.
template <class T, class Device>
SparseTensor<T, Device> gather_to_all(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

/// The sum of every rank's `x`, which is float or double and not distributed. A gradient rule of
/// your own needs it for a parameter, if it sums over the rows of a distributed tensor itself.
template <class Real, class Device>
SparseTensor<Real, Device> sum_of_ranks(const Exec<Device>& exec, const Communicator& ranks,
                                        const SparseTensor<Real, Device>& x);

}  // namespace lacuna
