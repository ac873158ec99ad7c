// Powers, the exponential, the logarithm and clamping. The derivative of each is a multiple of
// another, so one kernel gives their values and their derivatives of every order.

#include "ops/elementary.hpp"

#include <lacuna/ops/math.hpp>

#include "graph/define.hpp"
#include "ops/map_values.hpp"

#include <cmath>

namespace lacuna {
namespace detail {
namespace {

enum class Elementary {
  power,
  exp,
  log,
  clamp,
  inside,  ///< 1 from `low` to `high` and 0 elsewhere, which is the derivative of clamp
};

template <class Real>
struct Multiple {
  Elementary kind = Elementary::power;
  Real exponent = 1;
  Real low = 0;
  Real high = 0;
  Real coefficient = 1;
  bool has_factor = false;

  [[nodiscard]] Multiple derivative() const {
    if (kind == Elementary::power) return {kind, exponent - 1, 0, 0, coefficient * exponent};
    if (kind == Elementary::log) return {Elementary::power, -1, 0, 0, coefficient};
    if (kind == Elementary::exp) return *this;
    return {Elementary::inside, 1, low, high, kind == Elementary::clamp ? coefficient : 0};
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Real at(Real x) const {
    if (kind == Elementary::exp) return std::exp(x);
    if (kind == Elementary::log) return std::log(x);
    if (kind == Elementary::clamp) {
      const Real raised = x < low ? low : x;
      return raised > high ? high : raised;
    }
    if (exponent == 1) return x;
    if (exponent == 2) return x * x;
    if (exponent == -1) return 1 / x;
    if (exponent == Real(0.5)) return std::sqrt(x);
    if (exponent == Real(-0.5)) return 1 / std::sqrt(x);
    return std::pow(x, exponent);
  }

  KOKKOS_INLINE_FUNCTION Real operator()(Real x, Real factor, Real /*unused*/) const {
    if (coefficient == 0) return 0;
    if (kind == Elementary::inside) return x >= low && x <= high ? factor : 0;
    return (has_factor ? factor : 1) * (coefficient * at(x));
  }
};

/// `function` at `x`, times `factor` unless that is null.
template <class T, class Device>
SparseTensor<T, Device> values_at(const Exec<Device>& exec, const char* name,
                                  const Multiple<double>& function,
                                  const SparseTensor<T, Device>& x,
                                  const SparseTensor<T, Device>* factor) {
  using Sum = Accumulator<T>;
  const Multiple<Sum> rounded{function.kind,
                              static_cast<Sum>(function.exponent),
                              static_cast<Sum>(function.low),
                              static_cast<Sum>(function.high),
                              static_cast<Sum>(function.coefficient),
                              factor != nullptr};
  return map_values(exec, tensor_like(exec, name, x), rounded, x, factor != nullptr ? *factor : x);
}

/// The same with a factor, recorded.
template <class T, class Device>
Variable<T, Device> times_function(const Exec<Device>& exec, const Variable<T, Device>& factor,
                                   const Variable<T, Device>& x, const Multiple<double>& function) {
  using Tensor = Variable<T, Device>;
  constexpr const char* name = "elementary_gradient";
  const auto rule = [factor, x, function] LACUNA_RULE(Tensor) {
    if (gradients.wants(0)) gradients.set(0, times_function(later, upstream, x, function));
    if (!gradients.wants(1)) return;
    const Tensor both = combine(later, upstream, factor, Binary::multiply);
    gradients.set(1, times_function(later, both, x, function.derivative()));
  };
  const auto y = checked_call<Device>(exec, name, {factor.tensor(), x.tensor()}, {}, [&] {
    return values_at(exec, name, function, x.tensor(), &factor.tensor());
  });
  return record_new(exec, name, y, {factor, x}, rule, Derivatives::higher);
}

}  // namespace

struct ElementaryOp {
  static constexpr OpInfo info = {"Elementary", "power"};
  Multiple<double> function;

  void fields(Fields& field) {
    field("function", function.kind, {"power", "exp", "log", "clamp"});
    field("exponent", function.exponent);
    field("low", function.low);
    field("high", function.high);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x) const {
    if (std::isnan(function.low) || std::isnan(function.high)) {
      fail("clamp", "got a bound that is NaN, expected a number, or an infinity for no bound");
    }
    return values_at<T, Device>(exec, info.function, function, x, nullptr);
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& x) const {
    using Tensor = Variable<T, Device>;
    return [x, slope = function.derivative()] LACUNA_RULE(Tensor) {
      gradients.set(0, times_function(later, upstream, x, slope));
    };
  }
};

LACUNA_DEFINE_OP(ElementaryOp)

template <class T, class Device>
Variable<T, Device> raise_to(const Exec<Device>& exec, const Variable<T, Device>& x,
                             double exponent) {
  return apply<T, Device>(exec, ElementaryOp{{Elementary::power, exponent}}, x);
}

}  // namespace detail

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> sqrt(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  using namespace detail;
  const CallName call("sqrt");
  return apply<T, Device>(exec, ElementaryOp{{Elementary::power, 0.5}}, x);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> exp(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  using namespace detail;
  const CallName call("exp");
  return apply<T, Device>(exec, ElementaryOp{{Elementary::exp}}, x);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> log(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  using namespace detail;
  const CallName call("log");
  return apply<T, Device>(exec, ElementaryOp{{Elementary::log}}, x);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> clamp(const Exec<Device>& exec, const Tensor<T, Device>& x, double low,
                        double high) {
  using namespace detail;
  const CallName call("clamp");
  return apply<T, Device>(exec, ElementaryOp{{Elementary::clamp, 1, low, high}}, x);
}

#define INSTANTIATE_FOR(Tensor, T, Device)                                        \
  template Tensor<T, Device> sqrt(const Exec<Device>&, const Tensor<T, Device>&); \
  template Tensor<T, Device> exp(const Exec<Device>&, const Tensor<T, Device>&);  \
  template Tensor<T, Device> log(const Exec<Device>&, const Tensor<T, Device>&);  \
  template Tensor<T, Device> clamp(const Exec<Device>&, const Tensor<T, Device>&, double, double);
#define INSTANTIATE(T, Device)             \
  INSTANTIATE_FOR(SparseTensor, T, Device) \
  INSTANTIATE_FOR(Variable, T, Device)     \
  LACUNA_COMPILE(detail::raise_to<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
