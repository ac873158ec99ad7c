#pragma once

#include <lacuna/autodiff/record.hpp>

#include <optional>
#include <vector>

/// Reverse mode. Without `upstream`, `y` must be a single number; with it, these compute its
/// product with the Jacobian. All rules run on `exec`, in an order that is the same on every run.
///
/// A pass through half values scales its gradients so that they neither vanish nor overflow, and
/// removes the scale from its results. It waits for `exec`, may run a rule more than once, and
/// frees saved values only at its end.
namespace lacuna {

/// What becomes of the record of `y`.
enum class Tape {
  release,  ///< each operation frees its saved values as soon as its rule has run
  keep,     ///< it can be run again
  extend,   ///< it is kept, and the gradients are recorded too, for a second derivative
};

namespace detail {
template <class T, class Device>
using Upstream = NonDeduced<std::optional<Variable<T, Device>>>;

/// Gives the gradient of each of `wanted`, or without them adds to every leaf.
template <class T, class Device>
std::vector<AnyVariable<Device>> propagate(const Exec<Device>& exec, const Variable<T, Device>& y,
                                           const Upstream<T, Device>& upstream,
                                           const std::vector<Operand<Device>>* wanted, Tape tape);
}  // namespace detail

/// Adds to the gradient() of every leaf that `y` depends on. If it throws, none has changed.
template <class T, class Device>
void backward(const Exec<Device>& exec, const Variable<T, Device>& y, Tape tape = Tape::release,
              const detail::Upstream<T, Device>& upstream = std::nullopt) {
  detail::propagate<T, Device>(exec, y, upstream, nullptr, tape);
}

/// The gradients for some leaves or recorded values, with zeros for one that `y` does not depend
/// on. No leaf's gradient() changes, and only the rules that lead to `inputs` run.
template <class T, class U, class Device>
std::vector<Variable<U, Device>> gradients(
    const Exec<Device>& exec, const Variable<T, Device>& y,
    const std::vector<Variable<U, Device>>& inputs, Tape tape = Tape::release,
    const detail::Upstream<T, Device>& upstream = std::nullopt) {
  const std::vector<Operand<Device>> wanted(inputs.begin(), inputs.end());
  std::vector<Variable<U, Device>> results;
  for (const auto& result : detail::propagate<T, Device>(exec, y, upstream, &wanted, tape)) {
    results.push_back(std::get<Variable<U, Device>>(result));
  }
  return results;
}

template <class T, class U, class Device>
Variable<U, Device> gradient(const Exec<Device>& exec, const Variable<T, Device>& y,
                             const Variable<U, Device>& input, Tape tape = Tape::release,
                             const detail::Upstream<T, Device>& upstream = std::nullopt) {
  return gradients(exec, y, std::vector<Variable<U, Device>>{input}, tape, upstream).front();
}

}  // namespace lacuna
