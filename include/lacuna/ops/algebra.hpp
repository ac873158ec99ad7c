#pragma once

#include <lacuna/coords/join.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/core/error.hpp>
#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/selection.hpp>

#include <vector>

/// Arithmetic on tensors whose sets may differ. `Tensor` is SparseTensor or Variable. A cell that
/// one side lacks counts as zeros there, or as `background`. With one shared set nothing is looked
/// up, and nothing waits; otherwise see join_coords().
namespace lacuna {

namespace detail {
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> join_and_combine(const Exec<Device>& exec, const Tensor<T, Device>& a,
                                   const Tensor<T, Device>& b, Binary operation, Join join,
                                   double background) {
  const auto coords = join_coords(exec, a.coords(), b.coords(), join);
  const Tensor<T, Device> left = reindex(exec, a, coords, background);
  return combine(exec, left, reindex(exec, b, coords, background), operation);
}
}  // namespace detail

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> add(const Exec<Device>& exec, const Tensor<T, Device>& a,
                      const Tensor<T, Device>& b, Join join = Join::outer, double background = 0) {
  const detail::CallName call("add");
  return detail::join_and_combine(exec, a, b, Binary::add, join, background);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> subtract(const Exec<Device>& exec, const Tensor<T, Device>& a,
                           const Tensor<T, Device>& b, Join join = Join::outer,
                           double background = 0) {
  const detail::CallName call("subtract");
  return detail::join_and_combine(exec, a, b, Binary::subtract, join, background);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> multiply(const Exec<Device>& exec, const Tensor<T, Device>& a,
                           const Tensor<T, Device>& b, Join join = Join::inner,
                           double background = 0) {
  const detail::CallName call("multiply");
  return detail::join_and_combine(exec, a, b, Binary::multiply, join, background);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> minimum(const Exec<Device>& exec, const Tensor<T, Device>& a,
                          const Tensor<T, Device>& b, Join join = Join::inner,
                          double background = 0) {
  const detail::CallName call("minimum");
  return detail::join_and_combine(exec, a, b, Binary::minimum, join, background);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> maximum(const Exec<Device>& exec, const Tensor<T, Device>& a,
                          const Tensor<T, Device>& b, Join join = Join::inner,
                          double background = 0) {
  const detail::CallName call("maximum");
  return detail::join_and_combine(exec, a, b, Binary::maximum, join, background);
}

/// The channels of all the parts, in order. Their sets are joined from left to right.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> concatenate(const Exec<Device>& exec, std::vector<Tensor<T, Device>> parts,
                              Join join = Join::inner) {
  const detail::CallName call("concatenate");
  if (parts.empty()) throw InvalidArgument("lacuna::concatenate: got no tensors, expected some");
  CoordinateSet<Device> coords = parts.front().coords();
  for (const auto& part : parts) coords = join_coords(exec, coords, part.coords(), join);
  for (auto& part : parts) part = reindex(exec, part, coords);
  return stack_channels(exec, parts);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> concatenate(const Exec<Device>& exec, const Tensor<T, Device>& a,
                              const Tensor<T, Device>& b, Join join = Join::inner) {
  return concatenate(exec, std::vector<Tensor<T, Device>>{a, b}, join);
}

}  // namespace lacuna
