#pragma once

#include <lacuna/coords/join.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/core/error.hpp>
#include <lacuna/ops/detail/term.hpp>
#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/selection.hpp>

#include <vector>

/// Arithmetic on two arguments. They are both SparseTensors or both Variables, or one of them is a
/// plain number. A tensor of half or bfloat16 may meet one of float, such as a parameter or a
/// total; the float is not rounded first, and the result has the narrower type.
///
/// An argument is *broadcast*, without a copy, along the channels if it has only one, and along the
/// rows if it has one row on row_list(), or one row for each sample on sample_list().
///
/// Tensors on two different grid sets are joined: see join_coords(). A cell that one side lacks
/// counts as zeros there, or as `background`. With one shared set nothing is looked up, and nothing
/// waits.
namespace lacuna {

namespace detail {
template <class Device>
bool needs_join(const CoordinateSet<Device>& a, const CoordinateSet<Device>& b) {
  return !is_list(a) && !is_list(b) && !are_always_same(a, b);
}

template <class Term, class A, class B>
typename Term::Result join_and_combine(const typename Term::Instance& exec, const A& a, const B& b,
                                       Binary operation, [[maybe_unused]] Join join,
                                       [[maybe_unused]] double background) {
  if constexpr (has_coords<A> && has_coords<B>) {
    if (needs_join(a.coords(), b.coords())) {
      const auto coords = join_coords(exec, a.coords(), b.coords(), join);
      const auto left = reindex(exec, a, coords, background);
      return combine_terms(exec, Term(left), Term(reindex(exec, b, coords, background)), operation);
    }
  }
  return combine_terms(exec, Term(a), Term(b), operation);
}

/// `x` on `target`, unless it can be broadcast there.
template <class X, class Device>
X lined_up(const Exec<Device>& exec, const X& x, const CoordinateSet<Device>& target) {
  if constexpr (has_coords<X>) {
    if (needs_join(x.coords(), target)) return reindex(exec, x, target);
  }
  return x;
}
}  // namespace detail

/// `a + b`.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result add(const typename Term::Instance& exec, const A& a, const B& b,
                          Join join = Join::outer, double background = 0) {
  const detail::CallName call("add");
  return detail::join_and_combine<Term>(exec, a, b, Binary::add, join, background);
}

/// `a - b`.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result subtract(const typename Term::Instance& exec, const A& a, const B& b,
                               Join join = Join::outer, double background = 0) {
  const detail::CallName call("subtract");
  return detail::join_and_combine<Term>(exec, a, b, Binary::subtract, join, background);
}

/// `a * b`.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result multiply(const typename Term::Instance& exec, const A& a, const B& b,
                               Join join = Join::inner, double background = 0) {
  const detail::CallName call("multiply");
  return detail::join_and_combine<Term>(exec, a, b, Binary::multiply, join, background);
}

/// `a / b`.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result divide(const typename Term::Instance& exec, const A& a, const B& b,
                             Join join = Join::inner, double background = 0) {
  const detail::CallName call("divide");
  return detail::join_and_combine<Term>(exec, a, b, Binary::divide, join, background);
}

/// `a` to the power `b`. As in PyTorch, 0 to the power 0 is 1, and has zero gradients.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result power(const typename Term::Instance& exec, const A& a, const B& b,
                            Join join = Join::inner, double background = 0) {
  const detail::CallName call("power");
  return detail::join_and_combine<Term>(exec, a, b, Binary::power, join, background);
}

/// The smaller value. Equal values share the gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result minimum(const typename Term::Instance& exec, const A& a, const B& b,
                              Join join = Join::inner, double background = 0) {
  const detail::CallName call("minimum");
  return detail::join_and_combine<Term>(exec, a, b, Binary::minimum, join, background);
}

/// The larger value. Equal values share the gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result maximum(const typename Term::Instance& exec, const A& a, const B& b,
                              Join join = Join::inner, double background = 0) {
  const detail::CallName call("maximum");
  return detail::join_and_combine<Term>(exec, a, b, Binary::maximum, join, background);
}

/// A mask with 1 where `a < b`, and 0 elsewhere. It has no gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result is_less(const typename Term::Instance& exec, const A& a, const B& b,
                              Join join = Join::inner, double background = 0) {
  const detail::CallName call("is_less");
  return detail::join_and_combine<Term>(exec, a, b, Binary::less, join, background);
}

/// A mask with 1 where `a <= b`, and 0 elsewhere. It has no gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result is_less_equal(const typename Term::Instance& exec, const A& a, const B& b,
                                    Join join = Join::inner, double background = 0) {
  const detail::CallName call("is_less_equal");
  return detail::join_and_combine<Term>(exec, a, b, Binary::less_equal, join, background);
}

/// A mask with 1 where `a > b`, and 0 elsewhere. It has no gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result is_greater(const typename Term::Instance& exec, const A& a, const B& b,
                                 Join join = Join::inner, double background = 0) {
  const detail::CallName call("is_greater");
  return detail::join_and_combine<Term>(exec, a, b, Binary::greater, join, background);
}

/// A mask with 1 where `a >= b`, and 0 elsewhere. It has no gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result is_greater_equal(const typename Term::Instance& exec, const A& a, const B& b,
                                       Join join = Join::inner, double background = 0) {
  const detail::CallName call("is_greater_equal");
  return detail::join_and_combine<Term>(exec, a, b, Binary::greater_equal, join, background);
}

/// A mask with 1 where `a == b`, and 0 elsewhere. It has no gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result is_equal(const typename Term::Instance& exec, const A& a, const B& b,
                               Join join = Join::inner, double background = 0) {
  const detail::CallName call("is_equal");
  return detail::join_and_combine<Term>(exec, a, b, Binary::equal, join, background);
}

/// A mask with 1 where `a != b`, and 0 elsewhere. It has no gradient.
template <class A, class B, class Term = detail::TermOf<A, B>>
typename Term::Result is_not_equal(const typename Term::Instance& exec, const A& a, const B& b,
                                   Join join = Join::inner, double background = 0) {
  const detail::CallName call("is_not_equal");
  return detail::join_and_combine<Term>(exec, a, b, Binary::not_equal, join, background);
}

/// `a` where `mask` is not zero, and `b` elsewhere. The mask may have any scalar type, and all
/// three are broadcast. If the mask lies on a grid then so does the result, on the mask's set, and
/// a cell that `a` or `b` lacks counts as zeros there.
template <template <class, class> class Tensor, class U, class Device, class A, class B,
          class Term = detail::TermOf<A, B>>
typename Term::Result where(const Exec<Device>& exec, const Tensor<U, Device>& mask, const A& a,
                            const B& b) {
  using T = typename Term::Result::value_type;
  const detail::CallName call("where");
  if constexpr (std::is_same_v<U, T> || std::is_same_v<U, Accumulator<T>>) {
    const auto first = detail::lined_up(exec, a, mask.coords());
    const auto second = detail::lined_up(exec, b, mask.coords());
    return detail::choose_terms(exec, Term(mask), Term(first), Term(second));
  } else {
    return where(exec, convert<T>(exec, is_not_equal(exec, mask, 0)), a, b);
  }
}

/// The same for two plain numbers. The result has the type and the shape of the mask.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> where(const Exec<Device>& exec, const Tensor<T, Device>& mask, double a,
                        double b) {
  const detail::CallName call("where");
  const Tensor<T, Device> ones = is_not_equal(exec, mask, 0);
  return where(exec, ones, scale(exec, ones, 0, a), b);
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
