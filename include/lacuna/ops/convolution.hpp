#pragma once

#include <lacuna/coords/geometry.hpp>
#include <lacuna/kernels/activation.hpp>
#include <lacuna/kernels/kernel.hpp>
#include <lacuna/ops/sparse_tensor.hpp>
#include <lacuna/ops/walls.hpp>

#include <cstdint>
#include <optional>

namespace lacuna {

/// [output channels, k0, k1, k2, input channels / groups], for every kind of convolution. This is
/// spconv 2's layout, and PyTorch's `Conv3d.weight` with its second axis moved last. For a
/// geometry with a tap set, it is [output channels, 1, 1, taps, input channels / groups].
template <class T, class Device = DefaultDevice>
using Weights = Kokkos::View<T*****, Kokkos::LayoutRight, Device>;

/// One kernel computes `activation(convolution + bias + residual)`, and rounds to `T` once.
template <class T, class Device = DefaultDevice>
struct ConvOptions {
  /// One value per output channel, or empty.
  detail::RowMajorOf<Vector<const T, Device>> bias;
  /// On the output's set.
  std::optional<SparseTensor<T, Device>> residual;
  Activation activation;
  /// Splits the input and output channels into this many independent, equal parts.
  std::int32_t groups = 1;
  /// Lets tensor cores keep only 10 mantissa bits of float operands. Sums stay in float.
  bool allow_tf32 = false;
  Algorithm algorithm = Algorithm::automatic;
  /// Forces a kernel. One that is not among available_kernels() throws.
  Kernel kernel = Kernel::automatic;
  /// Receives what was chosen, if not null.
  KernelChoice* report = nullptr;
  /// The value of the input's inactive cells. Any but zero costs a pad().
  Background background = {};
  /// What the input holds beyond its bounded axes. Any but zero costs a pad().
  Walls walls = {};
};

/// Convolves onto `output_coords(exec, x.coords(), geometry)`. The result is ready in order on
/// `exec`. With finite weights its bits do not depend on the run, the thread count, the row order
/// or the algorithm.
template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const detail::RowMajor<Weights<const T, Device>>& weights,
                                 const Geometry& geometry,
                                 const ConvOptions<T, Device>& options = {});

/// Convolves onto the rows of `target`, which must have the same batch size, matching periodic
/// axes, and the stride tag that output_coords() would give. A row that no input reaches gets the
/// bias and the residual. With `geometry.inverse()` and the set from before a strided convolution,
/// this is inverse convolution. Unless `target` is `x`'s set or was derived from it, this waits for
/// `exec` if `x.rows(exec)` would.
template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const detail::RowMajor<Weights<const T, Device>>& weights,
                                 const Geometry& geometry, const CoordinateSet<Device>& target,
                                 const ConvOptions<T, Device>& options = {});

/// The same onto `y.coords()`, overwriting the active rows of `y`. Its features may be the
/// residual's, but must not overlap any other argument.
template <class T, class Device>
void convolve_into(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                   const detail::RowMajor<Weights<const T, Device>>& weights,
                   const Geometry& geometry, const SparseTensor<T, Device>& y,
                   const ConvOptions<T, Device>& options = {});

}  // namespace lacuna
