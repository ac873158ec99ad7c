#pragma once

#include <lacuna/autodiff/variable.hpp>

namespace lacuna::detail {

/// power(), with a plain number as the exponent.
template <class T, class Device>
Variable<T, Device> raise_to(const Exec<Device>& exec, const Variable<T, Device>& x,
                             double exponent);

}  // namespace lacuna::detail
