// Choosing each value by a mask, or by a comparison.

#include "ops/broadcast.hpp"

namespace lacuna {
namespace detail {
namespace {

/// where() and where_greater(), which share a kernel.
struct Choice {
  bool compares;

  template <class Sum>
  KOKKOS_FORCEINLINE_FUNCTION Run<Sum> operator()(const Run<Sum>* runs) const {
    Run<Sum> y = runs[0];
    const Run<Sum>& a = runs[1];
    const Run<Sum>& b = runs[2];
    if (compares) {
      LACUNA_EACH_LANE(i) y[i] = a[i] < b[i] ? 0 : (a[i] == b[i] ? y[i] / 2 : y[i]);
    } else {
      LACUNA_EACH_LANE(i) y[i] = y[i] != 0 ? a[i] : b[i];
    }
    return y;
  }
};

}  // namespace

/// A number stands in for an input that is absent.
struct WhereOp {
  static constexpr OpInfo info = {"Where", "where"};
  double first_number = 0;
  double second_number = 0;

  void fields(Fields& field) {
    field("first_number", first_number);
    field("second_number", second_number);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) { return broadcast_form(inputs); }

  template <class T, class Device>
  Variable<T, Device> record(const Exec<Device>& exec, const MixedOperand<T, Device>& mask,
                             const std::optional<MixedOperand<T, Device>>& first,
                             const std::optional<MixedOperand<T, Device>>& second) const {
    using Tensor = Variable<T, Device>;
    using Mixed = MixedOperand<T, Device>;
    using Sink = GradientSink<T, Device>;
    const Mixed a = first.value_or(first_number);
    const Mixed b = second.value_or(second_number);
    const auto rule = [mask, to_a = Sink(0, a), to_b = Sink(1, b)] LACUNA_RULE(Tensor) {
      const std::optional<Mixed> all = Mixed(upstream);
      const std::optional<Mixed> zero;
      if (gradients.wants(0)) {
        to_a.give(later, apply<T, Device>(later, WhereOp(), mask, all, zero), gradients);
      }
      if (gradients.wants(1)) {
        to_b.give(later, apply<T, Device>(later, WhereOp(), mask, zero, all), gradients);
      }
    };
    return record_new(exec, info.function,
                      map_broadcast<T, Device>(exec, info.function, Choice{false}, mask, a, b),
                      {a.on_tape(), b.on_tape()}, rule, Derivatives::higher);
  }
};

LACUNA_DEFINE_OP(WhereOp)

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> choose_terms(const Exec<Device>& exec, const Term<Tensor, T, Device>& mask,
                               const Term<Tensor, T, Device>& a, const Term<Tensor, T, Device>& b) {
  using Mixed = MixedOperand<T, Device>;
  const auto unless_number = [&](const Term<Tensor, T, Device>& term) {
    const Mixed x(exec, term);
    return x.is_number() ? std::nullopt : std::optional(x);
  };
  const Mixed chooser(exec, mask);
  const auto first = unless_number(a);
  const auto second = unless_number(b);
  return as_kind<Tensor>(
      apply<T, Device>(exec, WhereOp{a.number, b.number}, chooser, first, second));
}

// The comparison is piecewise constant, so only `share` has a gradient.
template <class T, class Device>
Variable<T, Device> share_where_greater(const Exec<Device>& exec, const Variable<T, Device>& share,
                                        const MixedOperand<T, Device>& a,
                                        const MixedOperand<T, Device>& b) {
  constexpr const char* name = "where_greater";
  InputList<Device> inputs = {share.tensor()};
  const auto list = [&](const auto& x) { inputs.add(x.tensor()); };
  each_input(a, list);
  each_input(b, list);
  const auto y = checked_call<Device>(exec, name, inputs, {}, [&] {
    return map_broadcast<T, Device>(exec, name, Choice{true}, MixedOperand<T, Device>(share), a, b);
  });
  return record_unary(exec, name, y, share,
                      [a, b](const Exec<Device>& later, const Variable<T, Device>& upstream) {
                        return share_where_greater(later, upstream, a, b);
                      });
}

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> where_greater(const Exec<Device>& exec,
                                      const SparseTensor<T, Device>& upstream,
                                      const SparseTensor<T, Device>& a,
                                      const SparseTensor<T, Device>& b) {
  using namespace detail;
  return share_where_greater<T, Device>(exec, as_variable(exec, upstream), as_variable(exec, a),
                                        as_variable(exec, b))
      .tensor();
}

#define INSTANTIATE(T, Device)                                  \
  LACUNA_COMPILE(detail::choose_terms<SparseTensor, T, Device>) \
  LACUNA_COMPILE(detail::choose_terms<Variable, T, Device>)     \
  LACUNA_COMPILE(detail::share_where_greater<T, Device>)        \
  LACUNA_COMPILE(where_greater<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
