#pragma once

#include <lacuna/ops/norm.hpp>

/// A norm and the ReLU after it in one pass, with the values of the separate operations.
namespace lacuna::detail {

/// `residual` is added before the ReLU. It is null, or has the shape of `x`.
template <class T, class Device>
SparseTensor<T, Device> rectified_norm(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                       const Norm& norm,
                                       const NormStatistics<Accumulator<T>, Device>& statistics,
                                       const PerChannel<T, Device>& weight,
                                       const PerChannel<T, Device>& bias, const T* residual);

/// Without a residual, for statistics that came from `x`. It finds from `x` where the output was
/// zero.
template <class T, class Device>
NormGradients<T, Device> rectified_norm_gradients(
    const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
    const SparseTensor<T, Device>& x, const Norm& norm,
    const NormStatistics<Accumulator<T>, Device>& statistics, const PerChannel<T, Device>& weight,
    const PerChannel<T, Device>& bias);

}  // namespace lacuna::detail
