#pragma once

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/elementwise.hpp>

#include <cmath>
#include <cstdlib>

/// Functions of each value, and sums within each row. `Tensor` is SparseTensor or Variable. Outside
/// its domain a function gives NaN or an infinity, as in PyTorch. Nothing here waits.
namespace lacuna {

// The overloads below would otherwise hide the C library's functions within this namespace.
using ::abs;
using ::exp;
using ::log;
using ::sqrt;

/// `-x`.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> negate(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("negate");
  return scale(exec, x, -1, -0.0);  // adding +0 would lose the sign of a zero
}

/// The absolute value. Its gradient at 0 is 0.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> abs(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("abs");
  return activate(exec, x, Activation::abs());
}

/// The square root. Its gradient at 0 is infinite; l2_norm() avoids that.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> sqrt(const Exec<Device>& exec, const Tensor<T, Device>& x);

/// The exponential function.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> exp(const Exec<Device>& exec, const Tensor<T, Device>& x);

/// The natural logarithm.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> log(const Exec<Device>& exec, const Tensor<T, Device>& x);

/// The nearest value from `low` to `high`, either of which may be infinite. NaN stays NaN. The
/// gradient passes where `low <= x <= high`.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> clamp(const Exec<Device>& exec, const Tensor<T, Device>& x, double low,
                        double high);

/// The sum of each row, as a tensor of one channel on the same set.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> sum_over_channels(const Exec<Device>& exec, const Tensor<T, Device>& x);

/// The mean of each row, as a tensor of one channel on the same set.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> mean_over_channels(const Exec<Device>& exec, const Tensor<T, Device>& x);

}  // namespace lacuna
