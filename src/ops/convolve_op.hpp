#pragma once

#include <lacuna/autodiff/convolution.hpp>

#include "graph/op.hpp"
#include "graph/value.hpp"

namespace lacuna::detail {

/// `activation(convolution + bias + residual)`. A trace gives it neither an activation nor a
/// residual; only fuse() does.
struct ConvolveOp {
  static constexpr OpInfo info = {"Convolve", "convolve"};
  enum Input { x_input, weights_input, target_input, bias_input, residual_input };

  Geometry geometry = Geometry::submanifold(1);
  ConvSettings settings = {};  ///< of which files hold only the groups
  Activation activation = {};
  /// libspconv's inverse convolution, whose input must lie on the grid that it undoes.
  bool is_inverse = false;

  void fields(Fields& field) {
    field(geometry);
    field("groups", settings.groups);
    field(activation);
  }
  [[nodiscard]] Form infer(const Forms& inputs) const;
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Variable<Accumulator<T>, Device>& weights,
                             const CoordinateSet<Device>& target,
                             const std::optional<Variable<Accumulator<T>, Device>>& bias,
                             const std::optional<Variable<T, Device>>& residual,
                             const Hint<std::optional<StructuredMask<Device>>>& mask) const;
};

LACUNA_DECLARE_OP(ConvolveOp)

}  // namespace lacuna::detail
