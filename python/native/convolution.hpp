#pragma once

#include "graph/op.hpp"
#include "sets.hpp"

namespace lacuna::python {

/// The three kernels of a convolution, for a caller that keeps its own tape. They cost less host
/// time than compute(). Each overwrites its last Array. Weights and a bias of float32 are
/// rounded for features of 16 bits.
class Convolution {
 public:
  /// `op` is a Convolve. `algorithm` is a value of Algorithm.
  Convolution(detail::Op op, int algorithm, bool allow_tf32);

  /// It also writes the filters of the input gradient to `transposed`, unless that is null. They
  /// are as many as the weights, and of the type of `x`.
  void output(const Array& x, const Handle& input, const Array& weights,
              const std::optional<Array>& bias, const Handle& target, const Array& y,
              void* transposed, Spare spare = {}) const;

  /// `transposed` is null, or what output() wrote.
  void input_gradient(const Array& upstream, const Handle& target, const Array& weights,
                      const void* transposed, const Handle& input, const Array& gradient) const;

  /// In float32, or in float64 for float64.
  void weight_gradient(const Array& x, const Handle& input, const Array& upstream,
                       const Handle& target, const Array& gradient) const;

 private:
  detail::Op op_;
};

}  // namespace lacuna::python
