#pragma once

#include <lacuna/kernels/activation.hpp>

#include "graph/op.hpp"
#include "graph/value.hpp"

/// The operations that only fuse() makes. No file holds them, so they are not in the table.
namespace lacuna::detail {

/// The weights or the bias of a convolution, with a batch norm of fixed statistics folded in. They
/// take no gradient.
struct FoldNormOp {
  static constexpr OpInfo info = {"FoldNorm", "fold_batch_norms"};
  double epsilon = 0;
  bool is_bias = false;  ///< then `values` may be absent

  void fields(Fields& field) {
    field("epsilon", epsilon);
    field("is_bias", is_bias);
  }
  [[nodiscard]] Form infer(const Forms& inputs) const { return inputs[is_bias ? 3 : 0]; }
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec,
                             const std::optional<Variable<T, Device>>& values,
                             const std::optional<Variable<T, Device>>& weight,
                             const std::optional<Variable<T, Device>>& bias,
                             const Variable<T, Device>& mean,
                             const Variable<T, Device>& variance) const;
};

/// The activation of one tensor, or of the sum of two of the same shape. An engine runs it in one
/// pass, in which it can also change between half and int8.
struct ActivatedSumOp {
  static constexpr OpInfo info = {"ActivatedSum", "add"};
  Activation activation;

  void fields(Fields& field) { field(activation); }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }
  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const Variable<T, Device>& first,
                             const std::optional<Variable<T, Device>>& second) const;
};

LACUNA_DECLARE_OP(FoldNormOp)
LACUNA_DECLARE_OP(ActivatedSumOp)

}  // namespace lacuna::detail
