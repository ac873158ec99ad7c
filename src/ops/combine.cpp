// Arithmetic on two tensors, or on a tensor and a plain number.

#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/math.hpp>

#include "ops/broadcast.hpp"
#include "ops/elementary.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/map_values.hpp"

#include <cmath>

namespace lacuna {
namespace detail {
namespace {

template <class Sum>
struct SignedSum {
  Sum sign;
  LACUNA_INLINE Sum operator()(Sum a, Sum b, Sum /*unused*/) const { return a + sign * b; }
};

struct Product {
  template <class Sum>
  LACUNA_INLINE Sum operator()(Sum a, Sum b, Sum /*unused*/) const {
    return a * b;
  }
};

template <class Sum>
struct Extreme {
  Sum sign;
  LACUNA_INLINE Sum operator()(Sum a, Sum b, Sum /*unused*/) const {
    return sign * a > sign * b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
  }
};

LACUNA_INLINE bool is_sum(Binary operation) {
  return operation == Binary::add || operation == Binary::subtract;
}

LACUNA_INLINE bool is_extreme(Binary operation) {
  return operation == Binary::minimum || operation == Binary::maximum;
}

LACUNA_INLINE int sign_of(Binary operation) {
  return operation == Binary::subtract || operation == Binary::minimum ? -1 : 1;
}

/// The outcomes for which a comparison holds. Any other operation has none.
enum Outcome : unsigned { below = 1, same = 2, above = 4, unordered = 8 };

unsigned outcomes_of(Binary operation) {
  switch (operation) {
    case Binary::less:
      return below;
    case Binary::less_equal:
      return below | same;
    case Binary::greater:
      return above;
    case Binary::greater_equal:
      return above | same;
    case Binary::equal:
      return same;
    case Binary::not_equal:
      return below | above | unordered;
    default:
      return 0;
  }
}

/// All operations but the power, in one kernel.
struct Arithmetic {
  Binary operation;
  unsigned outcomes;

  template <class Sum>
  KOKKOS_FORCEINLINE_FUNCTION Run<Sum> operator()(const Run<Sum>* runs) const {
    Run<Sum> a = runs[0];
    const Run<Sum>& b = runs[1];
    const auto sign = static_cast<Sum>(sign_of(operation));
    if (is_sum(operation)) {
      LACUNA_EACH_LANE(i) a[i] += sign * b[i];
    } else if (operation == Binary::multiply) {
      LACUNA_EACH_LANE(i) a[i] *= b[i];
    } else if (operation == Binary::divide) {
      LACUNA_EACH_LANE(i) a[i] /= b[i];
    } else if (is_extreme(operation)) {
      LACUNA_EACH_LANE(i) a[i] = Extreme<Sum>{sign}(a[i], b[i], 0);
    } else {
      LACUNA_EACH_LANE(i) {
        const Outcome found =
            a[i] < b[i] ? below : (a[i] > b[i] ? above : (a[i] == b[i] ? same : unordered));
        a[i] = (outcomes & found) != 0 ? 1 : 0;
      }
    }
    return a;
  }
};

/// It has a kernel of its own, since its long code would slow the others.
struct Power {
  template <class Sum>
  KOKKOS_FORCEINLINE_FUNCTION Run<Sum> operator()(const Run<Sum>* runs) const {
    Run<Sum> y;
    LACUNA_EACH_LANE(i) y[i] = std::pow(runs[0][i], runs[1][i]);
    return y;
  }
};

const char* function_of(Binary operation) {
  constexpr const char* names[] = {
      "add",         "subtract", "multiply",      "minimum",    "maximum",          "divide",
      "power",       "is_less",  "is_less_equal", "is_greater", "is_greater_equal", "is_equal",
      "is_not_equal"};
  return names[static_cast<int>(operation)];
}

template <class T, class Device>
bool are_alike(const MixedOperand<T, Device>& a, const MixedOperand<T, Device>& b) {
  return a.own && b.own && same_coords(a.own->coords(), b.own->coords()) &&
         a.own->channels() == b.own->channels();
}

template <class T, class Device>
SparseTensor<T, Device> compute(const Exec<Device>& exec, const MixedOperand<T, Device>& a,
                                const MixedOperand<T, Device>& b, Binary operation) {
  using Sum = Accumulator<T>;
  const char* const name = function_of(operation);
  const bool has_flat_kernel =
      is_sum(operation) || is_extreme(operation) || operation == Binary::multiply;
  if (has_flat_kernel && a.own && b.own && are_alike(a, b)) {
    const auto& left = a.own->tensor();
    const auto& right = b.own->tensor();
    const auto y = tensor_like(exec, name, left);
    const auto sign = static_cast<Sum>(sign_of(operation));
    if (is_sum(operation)) return map_values(exec, y, SignedSum<Sum>{sign}, left, right);
    if (is_extreme(operation)) return map_values(exec, y, Extreme<Sum>{sign}, left, right);
    return map_values(exec, y, Product(), left, right);
  }
  if (operation == Binary::power) return map_broadcast<T, Device>(exec, name, Power(), a, b);
  return map_broadcast<T, Device>(exec, name, Arithmetic{operation, outcomes_of(operation)}, a, b);
}

/// Applies the operation that suits these operands.
template <class T, class Device>
Variable<T, Device> combine_operands(const Exec<Device>& exec, const MixedOperand<T, Device>& a,
                                     const MixedOperand<T, Device>& b, Binary operation);

/// `upstream` times the derivative of a power, for its base or its exponent.
template <class Sum, class Device>
Variable<Sum, Device> power_gradient(const Exec<Device>& exec,
                                     const Variable<Sum, Device>& upstream,
                                     const MixedOperand<Sum, Device>& base,
                                     const MixedOperand<Sum, Device>& exponent, bool is_for_base) {
  using Mixed = MixedOperand<Sum, Device>;
  const auto of = [&](const Mixed& x, Binary operation, const Mixed& y) {
    return combine_operands<Sum, Device>(exec, x, y, operation);
  };
  const auto as_tensor = [&](const Mixed& x) {
    if (x.own) return *x.own;
    const auto zero = zero_tensor<Sum>(exec, "power", row_list<Device>(exec, 1), 1);
    return scale(exec, Variable<Sum, Device>(exec, zero), 0, x.number);
  };
  const auto a = as_tensor(base);
  const auto b = as_tensor(exponent);
  // Adding this mask steps away from where the formula would multiply zero by an infinity.
  const auto singular = of(of(a, Binary::equal, 0), Binary::multiply,
                           of(b, is_for_base ? Binary::equal : Binary::greater_equal, 0));
  const auto slope =
      is_for_base
          ? of(b, Binary::multiply,
               of(a, Binary::power, of(of(b, Binary::subtract, 1), Binary::add, singular)))
          : of(of(a, Binary::power, b), Binary::multiply, log(exec, of(a, Binary::add, singular)));
  return of(upstream, Binary::multiply, slope);
}

/// `upstream` times the derivative for `a` or for `b`, in the shape of the result.
template <class T, class Device>
Variable<T, Device> partial_gradient(const Exec<Device>& exec, const Variable<T, Device>& upstream,
                                     const MixedOperand<T, Device>& a,
                                     const MixedOperand<T, Device>& b, Binary operation,
                                     bool is_for_a) {
  const auto of = [&](const MixedOperand<T, Device>& x, Binary step,
                      const MixedOperand<T, Device>& y) {
    return combine_operands<T, Device>(exec, x, y, step);
  };
  if (operation == Binary::multiply) return of(upstream, operation, is_for_a ? b : a);
  if (is_extreme(operation)) {
    return is_for_a == (operation == Binary::maximum) ? share_where_greater(exec, upstream, a, b)
                                                      : share_where_greater(exec, upstream, b, a);
  }
  if constexpr (std::is_same_v<T, Accumulator<T>>) {
    if (operation == Binary::power) return power_gradient(exec, upstream, a, b, is_for_a);
  }
  if (is_for_a) return of(upstream, Binary::divide, b);
  const auto slope = of(of(a, Binary::divide, b), Binary::divide, b);
  return of(upstream, Binary::multiply, negate(exec, slope));
}

template <class T, class Device>
Rule<T, Device> rule_for(const MixedOperand<T, Device>& a, const MixedOperand<T, Device>& b,
                         Binary operation) {
  using Tensor = Variable<T, Device>;
  using Sink = GradientSink<T, Device>;
  if (operation == Binary::add && are_alike(a, b)) {
    return [](const Exec<Device>& /*later*/, const Tensor& upstream,
              InputGradients<Device>& gradients) {
      gradients.set(0, upstream);
      gradients.set(1, upstream);
    };
  }
  if (is_sum(operation)) {
    return [first = Sink(0, a), second = Sink(1, b), operation] LACUNA_RULE(Tensor) {
      if (gradients.wants(0)) first.give(later, upstream, gradients);
      if (!gradients.wants(1)) return;
      second.give(later, operation == Binary::add ? upstream : negate(later, upstream), gradients);
    };
  }
  return [a, b, operation] LACUNA_RULE(Tensor) {
    using Sum = Accumulator<T>;
    for (const std::size_t input : {0, 1}) {
      if (!gradients.wants(input)) continue;
      const bool is_for_a = input == 0;
      const MixedOperand<T, Device>& x = is_for_a ? a : b;
      // The steps of these formulas could overflow in half where their result does not.
      const bool has_steps =
          operation == Binary::power || (operation == Binary::divide && !is_for_a);
      if (x.wide || has_steps) {
        const auto part =
            partial_gradient<Sum, Device>(later, as_scalar<Sum>(later, upstream), a.widened(later),
                                          b.widened(later), operation, is_for_a);
        Sink(input, x).give(later, part, gradients);
      } else {
        const auto part = partial_gradient<T, Device>(later, upstream, a, b, operation, is_for_a);
        Sink(input, x).give(later, part, gradients);
      }
    }
  };
}

template <class T, class Device>
Variable<T, Device> compute_and_record(const Exec<Device>& exec, const MixedOperand<T, Device>& a,
                                       const MixedOperand<T, Device>& b, Binary operation) {
  const auto y = compute(exec, a, b, operation);
  const bool has_gradient =
      is_recording() && outcomes_of(operation) == 0 && (a.needs_gradient() || b.needs_gradient());
  if (!has_gradient && !is_recomputing<Device>()) return {exec, y};
  std::vector<Operand<Device>> inputs;
  if (has_gradient) inputs = {a.on_tape(), b.on_tape()};
  return record_new(exec, function_of(operation), y, inputs, rule_for(a, b, operation),
                    Derivatives::higher);
}

}  // namespace

void show_operation(Fields& field, Binary& operation) {
  field("operation", operation,
        {"add", "subtract", "multiply", "minimum", "maximum", "divide", "power", "less",
         "less_equal", "greater", "greater_equal", "equal", "not_equal"});
}

Form CombineOp::infer(const Forms& inputs) const {
  if (!needs_equal_channels) return broadcast_form(inputs);
  const std::int64_t first = inputs[0].channels;
  const std::int64_t second = inputs[1].channels;
  if (first != 0 && second != 0 && first != second) {
    misfit("has inputs of ", first, " and ", second, " channels, expected equal counts");
  }
  return Form::tensor(inputs[0].set, std::max(first, second));
}

template <class T, class Device>
Variable<T, Device> CombineOp::record(const Exec<Device>& exec, const MixedOperand<T, Device>& a,
                                      const MixedOperand<T, Device>& b) const {
  if (needs_equal_channels && a.own && b.own) {
    check_same_shape(function_of(operation), *a.own, *b.own);
  }
  return compute_and_record(exec, a, b, operation);
}

struct CombineNumberOp {
  static constexpr OpInfo info = {"CombineNumber", "combine"};
  Binary operation = Binary::divide;
  double number = 1;
  bool is_number_first = false;

  void fields(Fields& field) {
    show_operation(field, operation);
    field("number", number);
    field("is_number_first", is_number_first);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }

  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const Variable<T, Device>& x) const {
    return is_number_first ? compute_and_record<T, Device>(exec, number, x, operation)
                           : compute_and_record<T, Device>(exec, x, number, operation);
  }
};

LACUNA_DEFINE_OP(CombineOp)
LACUNA_DEFINE_OP(CombineNumberOp)

namespace {

template <class T, class Device>
Variable<T, Device> combine_operands(const Exec<Device>& exec, const MixedOperand<T, Device>& a,
                                     const MixedOperand<T, Device>& b, Binary operation) {
  if (!a.is_number() && !b.is_number()) return apply<T, Device>(exec, CombineOp{operation}, a, b);
  const bool is_first = a.is_number();
  const double number = is_first ? a.number : b.number;
  const auto& x = is_first ? b.own : a.own;
  if (!x) fail(function_of(operation), "got only plain numbers, expected a tensor");
  if (operation == Binary::multiply) return scale(exec, *x, number, -0.0);
  if (operation == Binary::add) return scale(exec, *x, 1, number);
  if (operation == Binary::subtract)
    return scale(exec, *x, is_first ? -1 : 1, is_first ? number : -number);
  if (operation == Binary::power && !is_first) return raise_to(exec, *x, number);
  return apply<T, Device>(exec, CombineNumberOp{operation, number, is_first}, *x);
}

}  // namespace

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> combine_terms(const Exec<Device>& exec, const Term<Tensor, T, Device>& a,
                                const Term<Tensor, T, Device>& b, Binary operation) {
  const MixedOperand<T, Device> first(exec, a);
  return as_kind<Tensor>(combine_operands<T, Device>(exec, first, {exec, b}, operation));
}

}  // namespace detail

template <class T, class Device>
Variable<T, Device> combine(const Exec<Device>& exec, const Variable<T, Device>& a,
                            const Variable<T, Device>& b, Binary operation) {
  using namespace detail;
  using Mixed = MixedOperand<T, Device>;
  const CallName call(function_of(operation));
  return apply<T, Device>(exec, CombineOp{operation, true}, Mixed(a), Mixed(b));
}

template <class T, class Device>
SparseTensor<T, Device> combine(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                                const SparseTensor<T, Device>& b, Binary operation) {
  const Variable<T, Device> first(exec, a);
  return combine(exec, first, Variable<T, Device>(exec, b), operation).tensor();
}

#define INSTANTIATE_FOR(Tensor, T, Device)                                          \
  template Tensor<T, Device> combine(const Exec<Device>&, const Tensor<T, Device>&, \
                                     const Tensor<T, Device>&, Binary);             \
  LACUNA_COMPILE(detail::combine_terms<Tensor, T, Device>)
#define INSTANTIATE(T, Device) \
  INSTANTIATE_FOR(SparseTensor, T, Device) INSTANTIATE_FOR(Variable, T, Device)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
