#pragma once

#include <lacuna/ops/convolution_gradients.hpp>

namespace lacuna::detail {

/// Weights of the features' type, or of float for features of 16 bits.
struct MasterWeights {
  const void* data;
  bool are_wide;
};

/// convolve_input_gradient() into `gradient`, for weights whose shape the caller has checked. It
/// adds `residual`.
template <class T, class Device>
void write_input_gradient(const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
                          MasterWeights weights, const Geometry& geometry,
                          const ConvSettings& settings, const SparseTensor<T, Device>& gradient,
                          const std::optional<SparseTensor<T, Device>>& residual);

}  // namespace lacuna::detail
