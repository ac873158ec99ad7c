#pragma once

#include <lacuna/ops/norm.hpp>

/// A norm and its neighbours in few passes, with the values of the separate operations.
namespace lacuna::detail {

/// norm_statistics(), and then update_running_statistics().
template <class T, class Device>
NormStatistics<Accumulator<T>, Device> training_statistics(
    const Exec<Device>& exec, const SparseTensor<T, Device>& x, const Norm& norm, double momentum,
    const NormStatistics<Accumulator<T>, Device>& running);

/// A norm and a ReLU, with `residual` added between them. That is null, or has the shape of `x`.
/// `kept` is null, or gets a copy of the weights and then of the biases.
template <class T, class Device>
SparseTensor<T, Device> rectified_norm(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                       const Norm& norm,
                                       const NormStatistics<Accumulator<T>, Device>& statistics,
                                       const PerChannel<T, Device>& weight,
                                       const PerChannel<T, Device>& bias, const T* residual,
                                       Accumulator<T>* kept = nullptr);

/// Where a rectified norm with a residual gave zero, and the memory for that residual's gradient.
template <class T>
struct ResidualGradient {
  const T* output = nullptr;
  T* gradient = nullptr;
};

/// For statistics that came from `x` and that rows share. Without a residual, it finds from `x`
/// where the output was zero.
template <class T, class Device>
NormGradients<T, Device> rectified_norm_gradients(
    const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
    const SparseTensor<T, Device>& x, const Norm& norm,
    const NormStatistics<Accumulator<T>, Device>& statistics, const PerChannel<T, Device>& weight,
    const PerChannel<T, Device>& bias, const ResidualGradient<T>& residual);

}  // namespace lacuna::detail
