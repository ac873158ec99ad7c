#pragma once

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/cross_entropy.hpp>
#include <lacuna/ops/sums.hpp>

/// Means over all active values, as one number that is not rounded to `T`. `Tensor` is SparseTensor
/// or Variable. Where the sets differ, a cell that one side lacks counts as zeros there.
namespace lacuna {

template <template <class, class> class Tensor, class T, class Device>
Tensor<Accumulator<T>, Device> mse_loss(const Exec<Device>& exec, const Tensor<T, Device>& x,
                                        const detail::NonDeduced<Tensor<T, Device>>& target) {
  const detail::CallName call("mse_loss");
  const Tensor<T, Device> error = subtract(exec, x, target);
  return dot(exec, error, error, Total::mean);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<Accumulator<T>, Device> l1_loss(const Exec<Device>& exec, const Tensor<T, Device>& x,
                                       const detail::NonDeduced<Tensor<T, Device>>& target) {
  const detail::CallName call("l1_loss");
  return total(exec, activate(exec, subtract(exec, x, target), Activation::abs()), Total::mean);
}

}  // namespace lacuna
