#pragma once

#include <lacuna/autodiff/operations.hpp>

#include <type_traits>

/// Conversions that cost nothing where the type is right already.
namespace lacuna::detail {

template <class To, class From, class Device>
Variable<To, Device> as_scalar([[maybe_unused]] const Exec<Device>& exec,
                               const Variable<From, Device>& x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else {
    return convert<To>(exec, x);
  }
}

/// With as_kind(), this lets an operation that has only record() serve SparseTensors too.
template <class T, class Device>
Variable<T, Device> as_variable(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  return {exec, x};
}
template <class T, class Device>
Variable<T, Device> as_variable(const Exec<Device>& /*exec*/, const Variable<T, Device>& x) {
  return x;
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> as_kind(const Variable<T, Device>& x) {
  if constexpr (std::is_same_v<Tensor<T, Device>, Variable<T, Device>>) {
    return x;
  } else {
    return x.tensor();
  }
}

}  // namespace lacuna::detail
