#pragma once

#include <lacuna/ops/elementwise.hpp>

#include <type_traits>
#include <utility>

namespace lacuna::detail {

/// Refers to one argument of arithmetic whose result is a `Tensor<T, Device>`: such a tensor, one
/// of the wider type `Accumulator<T>`, or a plain number.
template <template <class, class> class Tensor, class T, class Device>
struct Term {
  using Result = Tensor<T, Device>;
  using Instance = Exec<Device>;

  Term(double value) : number(value) {}
  template <class U>
  Term(const Tensor<U, Device>& x) {
    if constexpr (std::is_same_v<U, T>) {
      own = &x;
    } else {
      wide = &x;
    }
  }

  const Tensor<T, Device>* own = nullptr;
  const Tensor<Accumulator<T>, Device>* wide = nullptr;
  double number = 0;
};

template <class X, class = void>
inline constexpr bool has_coords = false;
template <class X>
inline constexpr bool has_coords<X, std::void_t<decltype(std::declval<const X&>().coords())>> =
    true;

/// Its overloads are the pairs of arguments that arithmetic takes.
struct CommonTerm {
  template <template <class, class> class Tensor, class T, class U, class Device,
            class = std::enable_if_t<has_coords<Tensor<T, Device>> &&
                                     (std::is_same_v<T, U> || std::is_same_v<Accumulator<T>, U> ||
                                      std::is_same_v<T, Accumulator<U>>)>>
  static Term<Tensor, std::conditional_t<std::is_same_v<Accumulator<T>, U>, T, U>, Device> of(
      const Tensor<T, Device>& a, const Tensor<U, Device>& b);

  template <template <class, class> class Tensor, class T, class Device,
            class = std::enable_if_t<has_coords<Tensor<T, Device>>>>
  static Term<Tensor, T, Device> of(const Tensor<T, Device>& a, double b);

  template <template <class, class> class Tensor, class T, class Device,
            class = std::enable_if_t<has_coords<Tensor<T, Device>>>>
  static Term<Tensor, T, Device> of(double a, const Tensor<T, Device>& b);
};

template <class A, class B>
using TermOf = decltype(CommonTerm::of(std::declval<const A&>(), std::declval<const B&>()));

/// combine(), with broadcasting.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> combine_terms(const Exec<Device>& exec, const Term<Tensor, T, Device>& a,
                                const Term<Tensor, T, Device>& b, Binary operation);

/// where(), for tensors that need no join.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> choose_terms(const Exec<Device>& exec, const Term<Tensor, T, Device>& mask,
                               const Term<Tensor, T, Device>& a, const Term<Tensor, T, Device>& b);

}  // namespace lacuna::detail
