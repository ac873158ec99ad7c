#pragma once

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/matrix/structured.hpp>
#include <lacuna/ops/convolution_gradients.hpp>

#include <optional>

/// Convolution on Variables, with derivatives of any order. Weights and bias are rounded to `T` for
/// each product, and their gradients are not, which for 16-bit features is mixed precision.
namespace lacuna {

/// See ConvOptions. Only the forward pass writes to `report`.
template <class T, class Device = DefaultDevice>
struct RecordedConvOptions : ConvSettings {
  std::optional<Wide<T, Device>> bias;  ///< one row
  std::optional<Variable<T, Device>> residual;
  Activation activation;
  Background background = {};
  /// The weights that it drops count as zero, and get a zero gradient. See ops/structured.hpp.
  std::optional<StructuredMask<Device>> mask;
  Walls walls = {};
};

/// `weights` holds Weights as a matrix, [output channels * taps, input channels / groups], on
/// row_list().
template <class T, class Device>
Variable<T, Device> convolve(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& weights, const Geometry& geometry,
                             const CoordinateSet<Device>& target,
                             const RecordedConvOptions<T, Device>& options = {});

template <class T, class Device>
Variable<T, Device> convolve(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& weights, const Geometry& geometry,
                             const RecordedConvOptions<T, Device>& options = {});

/// Each row times the transpose of `weights`, [output channels, input channels].
template <class T, class Device>
Variable<T, Device> linear(const Exec<Device>& exec, const Variable<T, Device>& x,
                           const Wide<T, Device>& weights,
                           const RecordedConvOptions<T, Device>& options = {}) {
  const detail::CallName call("linear");
  return convolve(exec, x, weights, Geometry::submanifold(1), options);
}

}  // namespace lacuna
