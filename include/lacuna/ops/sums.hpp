#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>

/// Sums over all active rows of all samples and ranks, and their adjoints. A result has one row, on
/// row_list(), and is not rounded to `T`. Sums run in a fixed order, and a mean of no rows is zero.
/// A sum waits for `exec` if `x.rows(exec)` would.
namespace lacuna {

enum class Total {
  sum,            ///< one number
  mean,           ///< the same, divided by rows times channels
  channel_sums,   ///< one number for each channel
  channel_means,  ///< the same, divided by the rows
};

template <class T, class Device>
SparseTensor<Accumulator<T>, Device> total(const Exec<Device>& exec,
                                           const SparseTensor<T, Device>& x,
                                           Total kind = Total::sum);

/// The total of `a * b`, which share a set.
template <class T, class Device>
SparseTensor<Accumulator<T>, Device> dot(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                                         const SparseTensor<T, Device>& b, Total kind = Total::sum);

/// The adjoint of total(): every row of `coords` gets the one row of `values`, divided as `kind`
/// says.
template <class T, class Device>
SparseTensor<T, Device> spread(const Exec<Device>& exec,
                               const SparseTensor<Accumulator<T>, Device>& values,
                               const CoordinateSet<Device>& coords, std::int32_t channels,
                               Total kind = Total::sum);

/// The adjoint of dot(): `x` times the spread of `factors`.
template <class T, class Device>
SparseTensor<T, Device> scale_by(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const SparseTensor<Accumulator<T>, Device>& factors,
                                 Total kind = Total::sum);

/// The value of a tensor of one row and one channel, such as a loss. Waits for `exec`.
template <class T, class Device>
double item(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

}  // namespace lacuna
