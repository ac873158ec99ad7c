// Arithmetic on two tensors.

#include "graph/define.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/map_values.hpp"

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

struct WhereGreater {
  template <class Sum>
  LACUNA_INLINE Sum operator()(Sum upstream, Sum a, Sum b) const {
    return a > b ? upstream : (a == b ? upstream / 2 : 0);
  }
};

/// The comparison is piecewise constant, so only `share` has a gradient.
template <class T, class Device>
Variable<T, Device> share_where_greater(const Exec<Device>& exec, const Variable<T, Device>& share,
                                        const Variable<T, Device>& a,
                                        const Variable<T, Device>& b) {
  return record_unary(exec, "where_greater",
                      where_greater(exec, share.tensor(), a.tensor(), b.tensor()), share,
                      [a, b](const Exec<Device>& later, const Variable<T, Device>& upstream) {
                        return share_where_greater(later, upstream, a, b);
                      });
}

const char* function_of(Binary operation) {
  constexpr const char* names[] = {"add", "subtract", "multiply", "minimum", "maximum"};
  return names[static_cast<int>(operation)];
}

}  // namespace

Form CombineOp::infer(const Forms& inputs) {
  const std::int64_t first = inputs[0].channels;
  const std::int64_t second = inputs[1].channels;
  if (first != 0 && second != 0 && first != second) {
    misfit("has inputs of ", first, " and ", second, " channels, expected equal counts");
  }
  return Form::tensor(inputs[0].set, std::max(first, second));
}

template <class T, class Device>
SparseTensor<T, Device> CombineOp::run(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                                       const SparseTensor<T, Device>& b) const {
  using Sum = Accumulator<T>;
  const char* const name = function_of(operation);
  check_same_shape(name, a, b);
  const auto y = tensor_like(exec, name, a);
  const Sum sign = operation == Binary::subtract || operation == Binary::minimum ? -1 : 1;
  if (operation == Binary::multiply) return map_values(exec, y, Product(), a, b);
  if (operation < Binary::multiply) return map_values(exec, y, SignedSum<Sum>{sign}, a, b);
  return map_values(exec, y, Extreme<Sum>{sign}, a, b);
}

template <class T, class Device>
Rule<T, Device> CombineOp::gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& a,
                                    const Variable<T, Device>& b) const {
  using Tensor = Variable<T, Device>;
  if (operation == Binary::add || operation == Binary::subtract) {
    return [operation = operation] LACUNA_RULE(Tensor) {
      gradients.set(0, upstream);
      if (!gradients.wants(1)) return;
      gradients.set(1, operation == Binary::add ? upstream : scale(later, upstream, -1));
    };
  }
  if (operation == Binary::multiply) {
    return [a, b] LACUNA_RULE(Tensor) {
      if (gradients.wants(0)) gradients.set(0, combine(later, upstream, b, Binary::multiply));
      if (gradients.wants(1)) gradients.set(1, combine(later, upstream, a, Binary::multiply));
    };
  }
  const auto& left = (operation == Binary::maximum ? a : b);
  const auto& right = (operation == Binary::maximum ? b : a);
  return [left, right] LACUNA_RULE(Tensor) {
    if (gradients.wants(0)) gradients.set(0, share_where_greater(later, upstream, left, right));
    if (gradients.wants(1)) gradients.set(1, share_where_greater(later, upstream, right, left));
  };
}

LACUNA_DEFINE_OP(CombineOp)

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> combine(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                                const SparseTensor<T, Device>& b, Binary operation) {
  const detail::CallName call(detail::function_of(operation));
  return detail::apply<T, Device>(exec, detail::CombineOp{operation}, a, b);
}

template <class T, class Device>
Variable<T, Device> combine(const Exec<Device>& exec, const Variable<T, Device>& a,
                            const Variable<T, Device>& b, Binary operation) {
  const detail::CallName call(detail::function_of(operation));
  return detail::apply<T, Device>(exec, detail::CombineOp{operation}, a, b);
}

template <class T, class Device>
SparseTensor<T, Device> where_greater(const Exec<Device>& exec,
                                      const SparseTensor<T, Device>& upstream,
                                      const SparseTensor<T, Device>& a,
                                      const SparseTensor<T, Device>& b) {
  using namespace detail;
  constexpr const char* name = "where_greater";
  return apply<Device>(exec, name, {upstream, a, b}, {}, [&] {
    check_same_shape(name, upstream, a);
    check_same_shape(name, a, b);
    return map_values(exec, tensor_like(exec, name, a), WhereGreater(), upstream, a, b);
  });
}

#define INSTANTIATE(T, Device)                                                                  \
  template SparseTensor<T, Device> combine(const Exec<Device>&, const SparseTensor<T, Device>&, \
                                           const SparseTensor<T, Device>&, Binary);             \
  template Variable<T, Device> combine(const Exec<Device>&, const Variable<T, Device>&,         \
                                       const Variable<T, Device>&, Binary);                     \
  LACUNA_COMPILE(where_greater<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
