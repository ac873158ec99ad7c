#pragma once

#include <lacuna/autodiff/operations.hpp>

#include "graph/op.hpp"
#include "graph/value.hpp"

namespace lacuna::detail {

/// With a mean and a variance its statistics are fixed. Otherwise they are those of `x`, which the
/// caller may have found already.
struct NormalizeOp {
  static constexpr OpInfo info = {"Normalize", "normalize"};
  enum Input { x_input, weight_input, bias_input, mean_input, variance_input };

  Norm norm;

  void fields(Fields& field) {
    field("kind", norm.kind, {"batch", "instance", "group", "layer", "rms", "row_group"});
    field("epsilon", norm.epsilon);
    field("groups", norm.groups);
  }
  [[nodiscard]] static Form infer(const Forms& inputs);
  template <class T, class Device>
  Variable<T, Device> record(
      const Exec<Device>& exec, const Variable<T, Device>& x,
      const std::optional<Variable<Accumulator<T>, Device>>& weight,
      const std::optional<Variable<Accumulator<T>, Device>>& bias,
      const std::optional<Variable<Accumulator<T>, Device>>& mean,
      const std::optional<Variable<Accumulator<T>, Device>>& variance,
      const Hint<std::optional<NormStatistics<Accumulator<T>, Device>>>& found) const;
};

LACUNA_DECLARE_OP(NormalizeOp)

/// rectified_norm(), recorded. `residual` must have the shape of `x`. It is for training, and no
/// graph holds it.
template <class T, class Device>
Variable<T, Device> record_rectified_norm(const Exec<Device>& exec, const Variable<T, Device>& x,
                                          const Norm& norm,
                                          const std::optional<Wide<T, Device>>& weight,
                                          const std::optional<Wide<T, Device>>& bias,
                                          const NormStatistics<Accumulator<T>, Device>& statistics,
                                          const std::optional<Variable<T, Device>>& residual);

}  // namespace lacuna::detail
