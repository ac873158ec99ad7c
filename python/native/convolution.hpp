#pragma once

#include "graph/op.hpp"
#include "sets.hpp"

namespace lacuna::python {

/// The three kernels of a convolution, for a caller that keeps its own tape. They cost less host
/// time than compute(), and take weights of the features' own type.
class Convolution {
 public:
  /// `op` is a Convolve. `algorithm` is a value of Algorithm.
  Convolution(detail::Op op, int algorithm, bool allow_tf32);

  /// Overwrites `y`.
  void output(const Array& x, const Handle& input, const Array& weights,
              const std::optional<Array>& bias, const Handle& target, const Array& y) const;

  [[nodiscard]] Array input_gradient(const Array& upstream, const Handle& target,
                                     const Array& weights, const Handle& input) const;

  /// In float32, or in float64 for float64.
  [[nodiscard]] Array weight_gradient(const Array& x, const Handle& input, const Array& upstream,
                                      const Handle& target) const;

 private:
  detail::Op op_;
};

}  // namespace lacuna::python
