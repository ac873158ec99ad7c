#pragma once

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/losses.hpp>
#include <lacuna/ops/math.hpp>

#include <cmath>
#include <type_traits>

/// Arithmetic on Variables with no instance among the arguments. Each function runs on the instance
/// of its first Variable that has one.
namespace lacuna {

namespace detail {
/// The result of arithmetic on these arguments, if that is a Variable.
template <class A, class B, class Result = typename TermOf<A, B>::Result>
using VariableOf = std::enable_if_t<
    std::is_same_v<Result, Variable<typename Result::value_type, typename Result::device_type>>,
    Result>;

template <class Result, class... Arguments>
const Exec<typename Result::device_type>& first_instance(const Arguments&... arguments) {
  const Exec<typename Result::device_type>* found = nullptr;
  const auto look = [&](const auto& x, [[maybe_unused]] bool insists) {
    if constexpr (has_coords<std::decay_t<decltype(x)>>) {
      if (found == nullptr && (insists || x.has_instance())) found = &x.instance();
    }
  };
  (look(arguments, false), ...);
  (look(arguments, true), ...);  // which throws if there was none
  return *found;
}
}  // namespace detail

/// See add().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator+(const A& a, const B& b) {
  return add(detail::first_instance<Result>(a, b), a, b);
}

/// See subtract().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator-(const A& a, const B& b) {
  return subtract(detail::first_instance<Result>(a, b), a, b);
}

/// See multiply().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator*(const A& a, const B& b) {
  return multiply(detail::first_instance<Result>(a, b), a, b);
}

/// See divide().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator/(const A& a, const B& b) {
  return divide(detail::first_instance<Result>(a, b), a, b);
}

/// See is_less().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator<(const A& a, const B& b) {
  return is_less(detail::first_instance<Result>(a, b), a, b);
}

/// See is_less_equal().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator<=(const A& a, const B& b) {
  return is_less_equal(detail::first_instance<Result>(a, b), a, b);
}

/// See is_greater().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator>(const A& a, const B& b) {
  return is_greater(detail::first_instance<Result>(a, b), a, b);
}

/// See is_greater_equal().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator>=(const A& a, const B& b) {
  return is_greater_equal(detail::first_instance<Result>(a, b), a, b);
}

/// See is_equal().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator==(const A& a, const B& b) {
  return is_equal(detail::first_instance<Result>(a, b), a, b);
}

/// See is_not_equal().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result operator!=(const A& a, const B& b) {
  return is_not_equal(detail::first_instance<Result>(a, b), a, b);
}

/// See power().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result power(const A& a, const B& b) {
  return power(detail::first_instance<Result>(a, b), a, b);
}

/// See minimum().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result minimum(const A& a, const B& b) {
  return minimum(detail::first_instance<Result>(a, b), a, b);
}

/// See maximum().
template <class A, class B, class Result = detail::VariableOf<A, B>>
Result maximum(const A& a, const B& b) {
  return maximum(detail::first_instance<Result>(a, b), a, b);
}

/// See where().
template <class U, class Device, class A, class B>
auto where(const Variable<U, Device>& mask, const A& a, const B& b) {
  return where(detail::first_instance<Variable<U, Device>>(mask, a, b), mask, a, b);
}

/// See negate().
template <class T, class Device>
Variable<T, Device> operator-(const Variable<T, Device>& x) {
  return negate(x.instance(), x);
}

/// See negate().
template <class T, class Device>
Variable<T, Device> negate(const Variable<T, Device>& x) {
  return negate(x.instance(), x);
}

/// See abs().
template <class T, class Device>
Variable<T, Device> abs(const Variable<T, Device>& x) {
  return abs(x.instance(), x);
}

/// See sqrt().
template <class T, class Device>
Variable<T, Device> sqrt(const Variable<T, Device>& x) {
  return sqrt(x.instance(), x);
}

/// See exp().
template <class T, class Device>
Variable<T, Device> exp(const Variable<T, Device>& x) {
  return exp(x.instance(), x);
}

/// See log().
template <class T, class Device>
Variable<T, Device> log(const Variable<T, Device>& x) {
  return log(x.instance(), x);
}

/// See sum_over_channels().
template <class T, class Device>
Variable<T, Device> sum_over_channels(const Variable<T, Device>& x) {
  return sum_over_channels(x.instance(), x);
}

/// See mean_over_channels().
template <class T, class Device>
Variable<T, Device> mean_over_channels(const Variable<T, Device>& x) {
  return mean_over_channels(x.instance(), x);
}

/// See clamp().
template <class T, class Device>
Variable<T, Device> clamp(const Variable<T, Device>& x, double low, double high) {
  return clamp(x.instance(), x, low, high);
}

/// See l2_norm().
template <class T, class Device>
Wide<T, Device> l2_norm(const Variable<T, Device>& x) {
  return l2_norm(x.instance(), x);
}

using ::tanh;  // which the overload below would hide within this namespace

/// activate() with Activation::tanh().
template <class T, class Device>
Variable<T, Device> tanh(const Variable<T, Device>& x) {
  return activate(x.instance(), x, Activation::tanh());
}

/// activate() with Activation::relu().
template <class T, class Device>
Variable<T, Device> relu(const Variable<T, Device>& x) {
  return activate(x.instance(), x, Activation::relu());
}

/// activate() with Activation::sigmoid().
template <class T, class Device>
Variable<T, Device> sigmoid(const Variable<T, Device>& x) {
  return activate(x.instance(), x, Activation::sigmoid());
}

/// activate() with Activation::silu().
template <class T, class Device>
Variable<T, Device> silu(const Variable<T, Device>& x) {
  return activate(x.instance(), x, Activation::silu());
}

/// activate() with Activation::gelu().
template <class T, class Device>
Variable<T, Device> gelu(const Variable<T, Device>& x) {
  return activate(x.instance(), x, Activation::gelu());
}

/// activate() with Activation::softplus().
template <class T, class Device>
Variable<T, Device> softplus(const Variable<T, Device>& x) {
  return activate(x.instance(), x, Activation::softplus());
}

}  // namespace lacuna
