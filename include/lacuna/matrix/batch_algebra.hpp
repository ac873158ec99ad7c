#pragma once

#include <lacuna/matrix/batch.hpp>

#include <cstdint>
#include <memory>
#include <type_traits>

namespace lacuna::detail {

template <class Device>
struct ProductState;

template <class T, class Device>
void multiply_dense(const Exec<Device>& exec, const batched::Matrices<T, Device>& a,
                    const Strided<const T>& x, const Strided<T>& y, T alpha, T beta);

template <class T, class Device>
batched::Matrices<T, Device> sample_outer(const Exec<Device>& exec, const Strided<const T>& left,
                                          const Strided<const T>& right,
                                          const batched::Pattern<Device>& pattern);

/// Uninitialised.
template <class T, class Device>
Vector<T, Device> new_batch_vector(const Exec<Device>& exec, std::int64_t rows);
template <class T, class Device>
Matrix<T, Device> new_batch_matrix(const Exec<Device>& exec, std::int64_t rows,
                                   std::int64_t columns);

template <class View, class T, class Device>
using DenseLike = std::conditional_t<View::traits::rank == 1, Vector<T, Device>, Matrix<T, Device>>;

}  // namespace lacuna::detail

/// Operations on every matrix of a batch. They wait for `exec` only to make a pattern or a plan.
/// Each sum runs by ascending column, so its bits do not depend on the run or the thread count.
///
/// Dense operands are Views of any layout, stacked as for the block-diagonal matrix: vectors are
/// [matrices * n], and matrices [matrices * n, width]. Shared and separate patterns may be mixed.
namespace lacuna::batched {

/// y = alpha A x + beta y. `y` must not overlap `x`, and is not read if `beta` is zero.
template <class T, class Device, class X, class Y>
void multiply_into(const Exec<Device>& exec, const Matrices<T, Device>& a, const X& x, const Y& y,
                   detail::NonDeduced<T> alpha = 1, detail::NonDeduced<T> beta = 0) {
  detail::multiply_dense<T, Device>(exec, a, detail::strided<const T, Device, 1, 2>(x),
                                    detail::strided<T, Device, 1, 2>(y), alpha, beta);
}

/// A x, as a new Vector or Matrix.
template <class T, class Device, class X>
detail::DenseLike<X, T, Device> multiply(const Exec<Device>& exec, const Matrices<T, Device>& a,
                                         const X& x) {
  const std::int64_t rows = a.size() * a.shape().rows;
  detail::DenseLike<X, T, Device> y;
  if constexpr (X::traits::rank == 1) {
    y = detail::new_batch_vector<T, Device>(exec, rows);
  } else {
    y = detail::new_batch_matrix<T, Device>(exec, rows, x.extent(1));
  }
  batched::multiply_into(exec, a, x, y);
  return y;
}

/// `left` times the transpose of `right`, both dense, at the scalars that `pattern` stores. With
/// the gradient of A x on the left and x on the right, this is the gradient of A's values.
template <class Device, class Left, class Right>
Matrices<typename Left::non_const_value_type, Device> outer_product(
    const Exec<Device>& exec, const Left& left, const Right& right,
    const Pattern<Device>& pattern) {
  using T = typename Left::non_const_value_type;
  return detail::sample_outer<T, Device>(exec, detail::strided<const T, Device, 1, 2>(left),
                                         detail::strided<const T, Device, 1, 2>(right), pattern);
}

/// The symbolic phase of a sparse product, for any values on two patterns. The columns of A's
/// blocks must be the rows of B's. Making a plan waits for `exec`; its copies share it.
template <class Device = DefaultDevice>
class ProductPlan {
 public:
  /// For the whole product. Its pattern is shared if both of these are.
  ProductPlan(const Exec<Device>& exec, const Pattern<Device>& a, const Pattern<Device>& b);
  /// For just the scalars that `target` stores.
  ProductPlan(const Exec<Device>& exec, const Pattern<Device>& a, const Pattern<Device>& b,
              const Pattern<Device>& target);

  // Moving copies, so that no handle is ever empty.
  ProductPlan(const ProductPlan&) = default;
  ProductPlan& operator=(const ProductPlan&) = default;
  ~ProductPlan() = default;

  /// Of the result.
  [[nodiscard]] const Pattern<Device>& pattern() const;

 private:
  friend struct detail::BatchAccess;
  std::shared_ptr<const detail::ProductState<Device>> state_;
};

/// C = A B. All three must lie on the plan's own patterns, and C must not overlap A or B.
template <class T, class Device>
void multiply_into(const Exec<Device>& exec, const ProductPlan<Device>& plan,
                   const Matrices<T, Device>& a, const Matrices<T, Device>& b,
                   const Matrices<T, Device>& c);

template <class T, class Device>
Matrices<T, Device> multiply(const Exec<Device>& exec, const ProductPlan<Device>& plan,
                             const Matrices<T, Device>& a, const Matrices<T, Device>& b);

/// A B, with a plan made for this one call.
template <class T, class Device>
Matrices<T, Device> multiply(const Exec<Device>& exec, const Matrices<T, Device>& a,
                             const Matrices<T, Device>& b) {
  return batched::multiply(exec, ProductPlan<Device>(exec, a.pattern(), b.pattern()), a, b);
}

/// The transposes, on `a.pattern().transposed(exec)`.
template <class T, class Device>
Matrices<T, Device> transpose(const Exec<Device>& exec, const Matrices<T, Device>& a);

/// alpha A + beta B, on the union of their patterns. If they have the same one, so has the result.
template <class T, class Device>
Matrices<T, Device> add(const Exec<Device>& exec, const Matrices<T, Device>& a,
                        const Matrices<T, Device>& b, detail::NonDeduced<T> alpha = 1,
                        detail::NonDeduced<T> beta = 1);

/// The same at the scalars that C stores, such as those of an earlier sum. C may be A or B.
template <class T, class Device>
void add_into(const Exec<Device>& exec, const Matrices<T, Device>& a, const Matrices<T, Device>& b,
              const Matrices<T, Device>& c, detail::NonDeduced<T> alpha = 1,
              detail::NonDeduced<T> beta = 1);

/// alpha A on another pattern of the same size and block. What that lacks is dropped, and what A
/// lacks is zero.
template <class T, class Device>
Matrices<T, Device> with_pattern(const Exec<Device>& exec, const Matrices<T, Device>& a,
                                 const Pattern<Device>& pattern, detail::NonDeduced<T> alpha = 1);

}  // namespace lacuna::batched
