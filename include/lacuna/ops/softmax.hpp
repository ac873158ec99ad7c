#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

/// `Tensor` is SparseTensor or Variable. Nothing here waits.
namespace lacuna {

/// `exp(x)` divided by its sum over the channels of each row. Large values do not overflow.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> softmax(const Exec<Device>& exec, const Tensor<T, Device>& x);

/// The logarithm of softmax(), which stays finite where that rounds to zero.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> log_softmax(const Exec<Device>& exec, const Tensor<T, Device>& x);

/// softmax() of a Variable, on its own instance.
template <class Tensor, class = decltype(std::declval<Tensor>().instance())>
Tensor softmax(const Tensor& x) {
  return softmax(x.instance(), x);
}

/// log_softmax() of a Variable, on its own instance.
template <class Tensor, class = decltype(std::declval<Tensor>().instance())>
Tensor log_softmax(const Tensor& x) {
  return log_softmax(x.instance(), x);
}

}  // namespace lacuna
