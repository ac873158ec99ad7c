#pragma once

#include <lacuna/ops/convolution.hpp>

#include <cstdint>

/// The adjoints of convolve(), without its bias, residual and activation. `upstream` is the
/// gradient of the output, on the output's set, and `geometry` is the forward one. Both run on the
/// kernels of the forward pass, and give the same bits on every run and thread count, with either
/// algorithm.
namespace lacuna {

/// See ConvOptions.
struct ConvSettings {
  std::int32_t groups = 1;
  bool allow_tf32 = false;
  Algorithm algorithm = Algorithm::automatic;
  Kernel kernel = Kernel::automatic;
  KernelChoice* report = nullptr;
};

/// The gradient of the input, whose set was `input`.
template <class T, class Device>
SparseTensor<T, Device> convolve_input_gradient(
    const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
    const detail::RowMajor<Weights<const T, Device>>& weights, const Geometry& geometry,
    const CoordinateSet<Device>& input, const ConvSettings& settings = {});

/// The gradient of the weights, summed over all ranks and not rounded to `T`. The reported tile is
/// output by input channels. After a convolution with walls or a background, pass the pad() of
/// its input. `mma_sync` stands in for `wgmma` under TF32, and for layers of up to 32 channels.
template <class T, class Device>
Weights<Accumulator<T>, Device> convolve_weight_gradient(const Exec<Device>& exec,
                                                         const SparseTensor<T, Device>& x,
                                                         const SparseTensor<T, Device>& upstream,
                                                         const Geometry& geometry,
                                                         const ConvSettings& settings = {});

}  // namespace lacuna
