#include "ops/activate_into.hpp"

#include "core/instantiate.hpp"
#include "graph/define.hpp"
#include "kernels/epilogue.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/map_values.hpp"

namespace lacuna {
namespace detail {
namespace {

using Kind = Activation::Kind;

/// Those made of two straight lines get kernels of their own, which run at the speed of memory.
bool is_straight(const Activation& activation) {
  return activation.kind <= Kind::leaky_relu || activation.kind == Kind::abs;
}

template <class Sum>
Sum left_slope(const Activation& activation) {
  if (activation.kind == Kind::leaky_relu) return static_cast<Sum>(activation.slope);
  return activation.kind == Kind::relu ? 0 : (activation.kind == Kind::abs ? -1 : 1);
}

template <class Sum>
struct Bend {
  Sum slope;
  LACUNA_INLINE Sum operator()(Sum x, Sum /*unused*/, Sum /*unused*/) const {
    const Sum left = slope == 0 ? 0 : slope * x;
    return x < 0 ? left : x;
  }
};

template <class Sum>
struct BendGradient {
  Sum left;
  Sum kink;
  Sum right;
  LACUNA_INLINE Sum operator()(Sum x, Sum upstream, Sum /*unused*/) const {
    const Sum slope = x < 0 ? left : (x == 0 ? kink : right);
    const Sum product = slope * upstream;
    return slope == 0 ? 0 : product;
  }
};

/// The function itself, or `upstream` times a derivative.
template <class Sum>
struct Curve {
  Kind kind;
  int order;

  KOKKOS_INLINE_FUNCTION Sum pick(Sum value, Sum first, Sum second) const {
    return order == 0 ? value : (order == 1 ? first : second);
  }

  KOKKOS_INLINE_FUNCTION Sum at(Sum x) const {
    if (kind == Kind::tanh) {
      const Sum t = std::tanh(x);
      return pick(t, 1 - t * t, -2 * t * (1 - t * t));
    }
    if (kind == Kind::gelu) {
      const Sum below = std::erfc(-x * Sum(0.70710678118654752)) / 2;
      const Sum density = order == 0 ? 0 : std::exp(-x * x / 2) * Sum(0.39894228040143268);
      return pick(x * below, below + x * density, 2 * density - x * (x * density));
    }
    if (kind == Kind::softplus && order == 0) {
      return (x < 0 ? 0 : x) + std::log1p(std::exp(x < 0 ? x : -x));
    }
    const Sum s = sigmoid(x);
    const Sum slope = s * (1 - s);
    if (kind == Kind::softplus) return pick(0, s, slope);
    if (kind == Kind::sigmoid) return pick(s, slope, slope * (1 - 2 * s));
    return pick(x * s, s + x * slope, slope * (2 + x * (1 - 2 * s)));
  }

  KOKKOS_INLINE_FUNCTION Sum operator()(Sum x, Sum upstream, Sum /*unused*/) const {
    return order == 0 ? at(x) : upstream * at(x);
  }
};

}  // namespace

template <class T, class Device>
void activate_into(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                   const Activation& activation, const SparseTensor<T, Device>& y) {
  using Sum = Accumulator<T>;
  if (is_straight(activation)) {
    map_values(exec, y, Bend<Sum>{left_slope<Sum>(activation)}, x);
  } else {
    map_values(exec, y, Curve<Sum>{activation.kind, 0}, x, x);
  }
}

template <class T, class Device>
Variable<T, Device> times_derivative(const Exec<Device>& exec, const Variable<T, Device>& factor,
                                     const Variable<T, Device>& x, const Activation& activation,
                                     int order) {
  using Tensor = Variable<T, Device>;
  const auto rule = [=] LACUNA_RULE(Tensor) {
    if (gradients.wants(0))
      gradients.set(0, times_derivative(later, upstream, x, activation, order));
    if (!gradients.wants(1)) return;
    const Tensor both = combine(later, upstream, factor, Binary::multiply);
    gradients.set(1, times_derivative(later, both, x, activation, order + 1));
  };
  return record_new(exec, "activation_gradient",
                    activation_gradient(exec, factor.tensor(), x.tensor(), activation, order),
                    {factor, x}, rule, Derivatives::higher);
}

template <class T, class Device>
SparseTensor<T, Device> ActivateOp::run(const Exec<Device>& exec,
                                        const SparseTensor<T, Device>& x) const {
  const auto y = tensor_like(exec, info.function, x);
  activate_into(exec, x, activation, y);
  return y;
}

template <class T, class Device>
Rule<T, Device> ActivateOp::gradient(const Variable<T, Device>& y,
                                     const Variable<T, Device>& x) const {
  using Tensor = Variable<T, Device>;
  return [op = *this, saved = slope_shows_in_output(activation) ? y : x] LACUNA_RULE(Tensor) {
    gradients.set(0, times_derivative(later, upstream, saved, op.activation, 1));
  };
}

LACUNA_DEFINE_OP(ActivateOp)

#define INSTANTIATE_DETAIL(T, Device)      \
  LACUNA_COMPILE(activate_into<T, Device>) \
  LACUNA_COMPILE(times_derivative<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> activate(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const Activation& activation) {
  return detail::apply<T, Device>(exec, detail::ActivateOp{activation}, x);
}

template <class T, class Device>
Variable<T, Device> activate(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Activation& activation) {
  return detail::apply<T, Device>(exec, detail::ActivateOp{activation}, x);
}

template <class T, class Device>
SparseTensor<T, Device> activation_gradient(const Exec<Device>& exec,
                                            const SparseTensor<T, Device>& upstream,
                                            const SparseTensor<T, Device>& x,
                                            const Activation& activation, int order) {
  using namespace detail;
  using Sum = Accumulator<T>;
  constexpr const char* name = "activation_gradient";
  return checked_call<Device>(
      exec, name, {upstream, x},
      {{"kind", activation.kind}, {"slope", activation.slope}, {"order", order}}, [&] {
        check_same_shape(name, upstream, x);
        if (order < 1 || order > 2)
          fail(name, "cannot give a derivative of order ", order, ", only 1 or 2");
        const auto y = tensor_like(exec, name, x);
        if (!is_straight(activation)) {
          return map_values(exec, y, Curve<Sum>{activation.kind, order}, x, upstream);
        }
        const Sum left = left_slope<Sum>(activation);
        const BendGradient<Sum> slopes{left, activation.kind == Kind::abs ? 0 : left, 1};
        return map_values(exec, y, order == 1 ? slopes : BendGradient<Sum>{}, x, upstream);
      });
}

#define INSTANTIATE(T, Device)                                                                   \
  template SparseTensor<T, Device> activate(const Exec<Device>&, const SparseTensor<T, Device>&, \
                                            const Activation&);                                  \
  template Variable<T, Device> activate(const Exec<Device>&, const Variable<T, Device>&,         \
                                        const Activation&);                                      \
  LACUNA_COMPILE(activation_gradient<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
