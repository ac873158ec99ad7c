// The rules of batched sparse matrices. Each is made of the others, so all have higher derivatives.

#include <lacuna/autodiff/batched.hpp>
#include <lacuna/coords/row_list.hpp>

#include "autodiff/rules.hpp"
#include "core/fail.hpp"
#include "matrix/product_plan.hpp"
#include "matrix/shapes.hpp"

namespace lacuna {
namespace detail {
namespace {

using batched::VariableMatrices;

template <class T, class Device>
SparseTensor<T, Device> listed_values(const Exec<Device>& exec, const Matrices<T, Device>& a) {
  return {row_list<Device>(exec, a.pattern().stored_blocks()), a.values()};
}

template <class Device>
void check_whole(const Exec<Device>& exec, const char* operation, const char* operand,
                 const CoordinateSet<Device>& set) {
  if (set.communicator().is_distributed() || set.rows(exec) != set.capacity()) {
    fail(operation, operand,
         " is distributed or has inactive rows, expected a set of one rank that is full");
  }
}

/// A rule's result lies on row_list(), and the gradient of these values must lie where they do.
template <class T, class Device>
const Variable<T, Device>& operand(const Exec<Device>& exec, const char* operation,
                                   const VariableMatrices<T, Device>& a) {
  if (!same_coords(a.values().coords(), row_list<Device>(exec, a.pattern().stored_blocks()))) {
    fail(operation, "got values on a grid or on several ranks, expected them on row_list()");
  }
  return a.values();
}

/// `rule(exec, upstream, gradients)` gets the upstream gradient as a batch.
template <class T, class Device, class BatchRule>
VariableMatrices<T, Device> record_batch(const Exec<Device>& exec, const char* name,
                                         const Matrices<T, Device>& result,
                                         const std::vector<Operand<Device>>& inputs,
                                         const BatchRule& rule) {
  const auto on_values = [rule, pattern = result.pattern()](const Exec<Device>& later,
                                                            const Variable<T, Device>& upstream,
                                                            InputGradients<Device>& gradients) {
    rule(later, VariableMatrices<T, Device>(pattern, upstream), gradients);
  };
  return {result.pattern(), record_new(exec, name, listed_values(exec, result), inputs, on_values,
                                       Derivatives::higher)};
}

}  // namespace
}  // namespace detail

namespace batched {

template <class T, class Device>
VariableMatrices<T, Device>::VariableMatrices(const Pattern<Device>& pattern,
                                              const Variable<T, Device>& values)
    : values_(values), matrices_(pattern, values.features()) {}

template <class T, class Device>
VariableMatrices<T, Device>::VariableMatrices(const VariableMatrices& other)
    : values_(other.values_), matrices_(other.pattern(), values_.features()) {}

template <class T, class Device>
VariableMatrices<T, Device>::VariableMatrices(const Exec<Device>& exec,
                                              const Matrices<T, Device>& a)
    : values_(exec, detail::listed_values(exec, a)), matrices_(a) {}

template <class T, class Device>
VariableMatrices<T, Device> VariableMatrices<T, Device>::leaf(const Exec<Device>& exec,
                                                              const Matrices<T, Device>& a) {
  return {a.pattern(), Variable<T, Device>::leaf(exec, detail::listed_values(exec, a))};
}

template <class T, class Device>
Variable<T, Device> multiply(
    const Exec<Device>& exec, const VariableMatrices<T, Device>& a, const Variable<T, Device>& x,
    const detail::NonDeduced<std::optional<CoordinateSet<Device>>>& target) {
  using Dense = Variable<T, Device>;
  constexpr const char* name = "batched::multiply";
  const Shape& shape = a.pattern().shape();
  const auto rows = target ? *target : row_list<Device>(exec, shape.matrices * shape.rows);
  detail::check_whole(exec, name, "x", x.coords());
  detail::check_whole(exec, name, "the target", rows);
  detail::check_stacked(name, "the target", rows.capacity(), shape, shape.rows);
  const SparseTensor<T, Device> y(rows, batched::multiply(exec, a.matrices(), x.features()));
  return detail::record_new(
      exec, name, y, {detail::operand(exec, name, a), x},
      // NOLINTNEXTLINE(bugprone-exception-escape): moving it copies the handles, and may throw
      [a, x] LACUNA_RULE(Dense) {
        if (gradients.wants(0)) {
          gradients.set(0, batched::outer_product(later, upstream, x, a.pattern()).values());
        }
        if (gradients.wants(1)) {
          gradients.set(1, batched::multiply(later, transpose(later, a), upstream, x.coords()));
        }
      },
      Derivatives::higher);
}

template <class T, class Device>
VariableMatrices<T, Device> outer_product(const Exec<Device>& exec, const Variable<T, Device>& left,
                                          const Variable<T, Device>& right,
                                          const Pattern<Device>& pattern) {
  using Batch = VariableMatrices<T, Device>;
  constexpr const char* name = "batched::outer_product";
  detail::check_whole(exec, name, "left", left.coords());
  detail::check_whole(exec, name, "right", right.coords());
  return detail::record_batch(
      exec, name, batched::outer_product(exec, left.features(), right.features(), pattern),
      {left, right}, [left, right] LACUNA_RULE(Batch) {
        if (gradients.wants(0)) {
          gradients.set(0, batched::multiply(later, upstream, right, left.coords()));
        }
        if (gradients.wants(1)) {
          gradients.set(1,
                        batched::multiply(later, transpose(later, upstream), left, right.coords()));
        }
      });
}

template <class T, class Device>
VariableMatrices<T, Device> multiply(const Exec<Device>& exec, const ProductPlan<Device>& plan,
                                     const VariableMatrices<T, Device>& a,
                                     const VariableMatrices<T, Device>& b) {
  using Batch = VariableMatrices<T, Device>;
  constexpr const char* name = "batched::multiply";
  return detail::record_batch(
      exec, name, batched::multiply(exec, plan, a.matrices(), b.matrices()),
      {detail::operand(exec, name, a), detail::operand(exec, name, b)},
      [plan, a, b] LACUNA_RULE(Batch) {
        if (gradients.wants(0)) {
          const auto onto_a = detail::gradient_plan(later, plan, detail::Factor::a);
          gradients.set(0,
                        batched::multiply(later, onto_a, upstream, transpose(later, b)).values());
        }
        if (gradients.wants(1)) {
          const auto onto_b = detail::gradient_plan(later, plan, detail::Factor::b);
          gradients.set(1,
                        batched::multiply(later, onto_b, transpose(later, a), upstream).values());
        }
      });
}

template <class T, class Device>
VariableMatrices<T, Device> transpose(const Exec<Device>& exec,
                                      const VariableMatrices<T, Device>& a) {
  using Batch = VariableMatrices<T, Device>;
  constexpr const char* name = "batched::transpose";
  return detail::record_batch(
      exec, name, transpose(exec, a.matrices()), {detail::operand(exec, name, a)},
      [] LACUNA_RULE(Batch) { gradients.set(0, transpose(later, upstream).values()); });
}

template <class T, class Device>
VariableMatrices<T, Device> add(const Exec<Device>& exec, const VariableMatrices<T, Device>& a,
                                const VariableMatrices<T, Device>& b, detail::NonDeduced<T> alpha,
                                detail::NonDeduced<T> beta) {
  using Batch = VariableMatrices<T, Device>;
  constexpr const char* name = "batched::add";
  return detail::record_batch(
      exec, name, batched::add(exec, a.matrices(), b.matrices(), alpha, beta),
      {detail::operand(exec, name, a), detail::operand(exec, name, b)},
      [of_a = a.pattern(), of_b = b.pattern(), alpha, beta] LACUNA_RULE(Batch) {
        if (gradients.wants(0)) {
          gradients.set(0, with_pattern(later, upstream, of_a, alpha).values());
        }
        if (gradients.wants(1)) {
          gradients.set(1, with_pattern(later, upstream, of_b, beta).values());
        }
      });
}

template <class T, class Device>
VariableMatrices<T, Device> with_pattern(const Exec<Device>& exec,
                                         const VariableMatrices<T, Device>& a,
                                         const Pattern<Device>& pattern,
                                         detail::NonDeduced<T> alpha) {
  using Batch = VariableMatrices<T, Device>;
  constexpr const char* name = "batched::with_pattern";
  return detail::record_batch(
      exec, name, with_pattern(exec, a.matrices(), pattern, alpha),
      {detail::operand(exec, name, a)}, [own = a.pattern(), alpha] LACUNA_RULE(Batch) {
        gradients.set(0, with_pattern(later, upstream, own, alpha).values());
      });
}

#define BATCH(T, Device) const VariableMatrices<T, Device>&
#define INSTANTIATE(T, Device)                                                                   \
  template class VariableMatrices<T, Device>;                                                    \
  template Variable<T, Device> multiply(const Exec<Device>&, BATCH(T, Device),                   \
                                        const Variable<T, Device>&,                              \
                                        const std::optional<CoordinateSet<Device>>&);            \
  template VariableMatrices<T, Device> outer_product(                                            \
      LACUNA_ON(T, Device), const Variable<T, Device>&, const Pattern<Device>&);                 \
  template VariableMatrices<T, Device> multiply(const Exec<Device>&, const ProductPlan<Device>&, \
                                                BATCH(T, Device), BATCH(T, Device));             \
  template VariableMatrices<T, Device> transpose(const Exec<Device>&, BATCH(T, Device));         \
  template VariableMatrices<T, Device> add(const Exec<Device>&, BATCH(T, Device),                \
                                           BATCH(T, Device), T, T);                              \
  template VariableMatrices<T, Device> with_pattern(const Exec<Device>&, BATCH(T, Device),       \
                                                    const Pattern<Device>&, T);
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace batched
}  // namespace lacuna
