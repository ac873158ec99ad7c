#pragma once

#include <lacuna/kernels/activation.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

namespace lacuna {

/// The row-wise sum of two tensors that share a coordinate set and a channel count.
template <class T, class Device>
SparseTensor<T, Device> add(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                            const SparseTensor<T, Device>& b);

/// Applies an activation to the active rows. After a convolution, ConvOptions does it for free.
template <class T, class Device>
SparseTensor<T, Device> activate(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const Activation& activation);

/// A copy with features of type `To`, rounded to nearest, on the same set.
template <class To, class From, class Device>
SparseTensor<To, Device> convert(const Exec<Device>& exec, const SparseTensor<From, Device>& x);

}  // namespace lacuna
