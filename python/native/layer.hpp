// The calls that an eager network makes for each convolution. Such a network waits for the host, so
// each does all of a layer's work in one direction, and makes its own tensors.

#pragma once

#include "batch_norm.hpp"
#include "convolution.hpp"
#include "tensors.hpp"

namespace lacuna::python {

/// A convolution between two sets. Its kernels round float32 parameters for half features, so that
/// their gradients keep the precision of their sums.
///
/// The forward pass of a block gives one tensor of int16 for the backward pass to keep, since each
/// tensor costs more time than a launch. It starts with the norm's statistics, and ends with that
/// norm's input. Between them may lie the filters of the input gradient.
///
/// A backward pass keeps its scratch memory until a layer is made or destroyed, which is when the
/// next forward pass starts or the graph goes. A callback at the pass's end would be more exact,
/// but autograd's thread may drop one while the interpreter exits, and that aborts the process.
class Layer {
 public:
  using Tensor = nb::handle;

  /// The arguments hold a Convolution and two Handles.
  Layer(nb::object kernels, nb::object input, nb::object target);
  ~Layer();
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;

  /// It keeps nothing. `norm` may be null, here and in backward().
  [[nodiscard]] nb::object output(Tensor x, Tensor weights, Tensor bias,
                                  const BatchNorm* norm) const;
  /// A block's output, and what to keep.
  [[nodiscard]] nb::tuple forward(Tensor x, Tensor weights, Tensor bias, const BatchNorm& norm,
                                  bool wants_x) const;
  /// The gradients of `x` and of the weights. With a norm, also those of the convolution's output,
  /// if `wants_inner`, and of the norm's weight and bias. Each is None unless it is wanted.
  [[nodiscard]] nb::tuple backward(Tensor upstream, Tensor x, Tensor weights, Tensor kept,
                                   const BatchNorm* norm, bool wants_x, bool wants_weights,
                                   bool wants_inner) const;

  [[nodiscard]] nb::object input_gradient(Tensor upstream, Tensor weights,
                                          std::int64_t channels) const;
  [[nodiscard]] nb::object weight_gradient(Tensor x, Tensor upstream, const Shape& shape) const;

 private:
  std::array<nb::object, 3> owners_;
  const Convolution& kernels_;
  const Handle& input_;
  const Handle& target_;
};

}  // namespace lacuna::python
