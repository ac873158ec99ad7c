#pragma once

#include <lacuna/ops/elementwise.hpp>

namespace lacuna::detail {

/// `y` has the shape of `x`, and may be `x`.
template <class T, class Device>
void activate_into(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                   const Activation& activation, const SparseTensor<T, Device>& y);

}  // namespace lacuna::detail
