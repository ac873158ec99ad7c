#pragma once

#include <lacuna/ops/convolution_gradients.hpp>

namespace lacuna::detail {

/// A convolution's weights, as a caller holds them.
struct HeldWeights {
  enum Form {
    plain,       ///< of the features' type
    wide,        ///< of float, for features of 16 bits
    transposed,  ///< as transpose_filters() writes them
  };
  const void* data;
  Form form;
};

struct FilterShape {
  std::int32_t inputs;  ///< of all groups, as is `outputs`
  std::int32_t outputs;
  std::int32_t groups;
};

/// Writes the filters of the input gradient for a convolution from `input` onto `target`. The same
/// launch also copies the weights to `rounded`, unless that is null, so a forward pass that must
/// round them gets those filters almost for nothing.
template <class T, class Device>
void transpose_filters(const Exec<Device>& exec, HeldWeights weights, FilterShape shape,
                       const CoordinateSet<Device>& input, const Geometry& geometry,
                       const CoordinateSet<Device>& target, T* transposed, T* rounded);

/// convolve_input_gradient() into `gradient`, for weights whose shape the caller has checked. It
/// adds `residual`.
template <class T, class Device>
void write_input_gradient(const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
                          HeldWeights weights, const Geometry& geometry,
                          const ConvSettings& settings, const SparseTensor<T, Device>& gradient,
                          const std::optional<SparseTensor<T, Device>>& residual);

}  // namespace lacuna::detail
