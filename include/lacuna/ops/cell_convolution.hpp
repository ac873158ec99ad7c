#pragma once

#include <lacuna/coords/geometry.hpp>
#include <lacuna/ops/sparse_tensor.hpp>
#include <lacuna/ops/walls.hpp>

#include <cstdint>

namespace lacuna {

/// See ConvOptions.
struct CellConvOptions {
  std::int32_t groups = 1;
  Walls walls = {};
  Background background = {};
};

/// A convolution in which each output cell has weights of its own, as a stencil with variable
/// coefficients has. The result lies on the set of `weights`, which must suit `geometry` as the
/// target of convolve() does. Each row of `weights` is [output channels, taps, input channels /
/// groups], so for one channel in and out it is just one number for each tap.
///
/// `Tensor` is SparseTensor or Variable. Both `x` and `weights` get derivatives of any order.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> convolve_per_cell(const Exec<Device>& exec, const Tensor<T, Device>& x,
                                    const Tensor<T, Device>& weights, const Geometry& geometry,
                                    const CellConvOptions& options = {});

}  // namespace lacuna
