#pragma once

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/cross_entropy.hpp>
#include <lacuna/ops/math.hpp>
#include <lacuna/ops/sums.hpp>

/// Functions of all active values, as one number that is not rounded to `T`. `Tensor` is
/// SparseTensor or Variable.
namespace lacuna {

namespace detail {
/// A loss that broadcast its target would hide a mistake.
template <class Tensor, class Instance>
Tensor error_of(const Instance& exec, const Tensor& x, const Tensor& target) {
  const auto coords = join_coords(exec, x.coords(), target.coords(), Join::outer);
  const Tensor left = reindex(exec, x, coords);
  return combine(exec, left, reindex(exec, target, coords), Binary::subtract);
}
}  // namespace detail

/// The square root of the sum of squares. Where that is 0, so is its gradient.
template <template <class, class> class Tensor, class T, class Device>
Tensor<Accumulator<T>, Device> l2_norm(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("l2_norm");
  const Tensor<Accumulator<T>, Device> squares = dot(exec, x, x);
  return where(exec, squares, sqrt(exec, where(exec, squares, squares, 1)), 0);
}

/// The mean squared error. Where the sets differ, a cell that one side lacks counts as zeros there.
template <template <class, class> class Tensor, class T, class Device>
Tensor<Accumulator<T>, Device> mse_loss(const Exec<Device>& exec, const Tensor<T, Device>& x,
                                        const detail::NonDeduced<Tensor<T, Device>>& target) {
  const detail::CallName call("mse_loss");
  const Tensor<T, Device> error = detail::error_of(exec, x, target);
  return dot(exec, error, error, Total::mean);
}

/// The same for the mean absolute error.
template <template <class, class> class Tensor, class T, class Device>
Tensor<Accumulator<T>, Device> l1_loss(const Exec<Device>& exec, const Tensor<T, Device>& x,
                                       const detail::NonDeduced<Tensor<T, Device>>& target) {
  const detail::CallName call("l1_loss");
  return total(exec, abs(exec, detail::error_of(exec, x, target)), Total::mean);
}

}  // namespace lacuna
