#pragma once

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/autodiff/record.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {

/// record(), for a result in memory that only the tape has, so that later rules need not copy it.
template <class T, class Device>
Variable<T, Device> record_new(const Exec<Device>& exec, const char* name,
                               const SparseTensor<T, Device>& result,
                               const NonDeduced<std::vector<Operand<Device>>>& inputs,
                               NonDeduced<Rule<T, Device>> rule,
                               Derivatives derivatives = Derivatives::first) {
  Variable<T, Device> y = record(exec, name, result, inputs, std::move(rule), derivatives);
  if (y.needs_gradient()) TapeAccess::memory(y) = Memory::share;
  return y;
}

/// An operation's own result, for its rule to capture.
template <class T, class Device>
Variable<T, Device> own_result(const Exec<Device>& exec, const SparseTensor<T, Device>& result) {
  return {exec, result, Memory::share};
}

/// For an operation with one input. `rule(exec, upstream)` returns that input's gradient.
template <class T, class U, class Device, class UnaryRule>
Variable<T, Device> record_unary(const Exec<Device>& exec, const char* name,
                                 const SparseTensor<T, Device>& result,
                                 const Variable<U, Device>& x, const UnaryRule& rule,
                                 Derivatives derivatives = Derivatives::higher) {
  return record_new(
      exec, name, result, {x},
      [rule](const Exec<Device>& later, const Variable<T, Device>& upstream,
             InputGradients<Device>& gradients) { gradients.set(0, rule(later, upstream)); },
      derivatives);
}

/// Whether record() has to see constant results too. See Recomputation::Run::keep().
template <class Device>
bool is_recomputing();

/// A gradient of one row must lie on the set of the row that it belongs to.
template <class Device>
void check_single_row(const char* operation, const CoordinateSet<Device>& set) {
  if (!is_list(set) || set.capacity() != 1 || set.communicator().is_distributed()) {
    fail(operation, "got a parameter of ", set.capacity(),
         " rows or on a grid, expected one row on row_list()");
  }
}

/// Whether the sign of the output tells the slope. The next layer saves that output anyway.
inline bool slope_shows_in_output(const Activation& activation) {
  return activation.kind <= Activation::Kind::relu ||
         (activation.kind == Activation::Kind::leaky_relu && activation.slope > 0);
}

/// activation_gradient(), recorded.
template <class T, class Device>
Variable<T, Device> times_derivative(const Exec<Device>& exec, const Variable<T, Device>& factor,
                                     const Variable<T, Device>& x, const Activation& activation,
                                     int order);

}  // namespace lacuna::detail

/// Shorthand for the parameters of a rule, and of explicit instantiations.
#define LACUNA_RULE(Upstream) \
  (const Exec<Device>& later, const Upstream& upstream, InputGradients<Device>& gradients)
#define LACUNA_ON(T, Device) const Exec<Device>&, const Variable<T, Device>&
