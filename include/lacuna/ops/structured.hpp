#pragma once

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/matrix/structured.hpp>
#include <lacuna/ops/convolution_gradients.hpp>

/// Convolution with 2:4 weights, which are Weights seen as the matrix
/// [output channels, taps * input channels / groups]. Wide layers of many rows, in half or
/// bfloat16, run on Hopper's sparse tensor cores, always with a precomputed map. All others unpack
/// the weights for a dense kernel, and agree to rounding. `Kernel::wgmma_sparse` forces the former
/// for any layer of one group whose channels come in fours.
namespace lacuna {

template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const PackedMatrix<T, Device>& weights, const Geometry& geometry,
                                 const CoordinateSet<Device>& target,
                                 const ConvOptions<T, Device>& options = {});

template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const PackedMatrix<T, Device>& weights, const Geometry& geometry,
                                 const ConvOptions<T, Device>& options = {});

/// Each row times the transpose of `weights`.
template <class T, class Device>
SparseTensor<T, Device> linear(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                               const PackedMatrix<T, Device>& weights,
                               const ConvOptions<T, Device>& options = {}) {
  const detail::CallName call("linear");
  return convolve(exec, x, weights, Geometry::submanifold(1), options);
}

/// Sparse tensor cores read the packed transpose here.
template <class T, class Device>
SparseTensor<T, Device> convolve_input_gradient(const Exec<Device>& exec,
                                                const SparseTensor<T, Device>& upstream,
                                                const StructuredMatrix<T, Device>& weights,
                                                const Geometry& geometry,
                                                const CoordinateSet<Device>& input,
                                                const ConvSettings& settings = {});

}  // namespace lacuna
