#pragma once

#include <lacuna/autodiff/variable.hpp>

namespace lacuna::detail {

/// Replaces each value by the mean of its group of adjacent channels. `groups` divides the
/// channels.
template <class T, class Device>
Variable<T, Device> group_means(const Exec<Device>& exec, const Variable<T, Device>& x, int groups);

}  // namespace lacuna::detail
