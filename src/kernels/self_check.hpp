#pragma once

#include "kernels/dispatch.hpp"

namespace lacuna::detail {

/// Whether a family gives just the portable kernel's output and weight gradient on a small layer,
/// in half or bfloat16. In half its inputs are subnormal, which some matrix units take for zeros.
/// Waits for `exec`.
template <class Device>
bool agrees_with_portable(const Exec<Device>& exec, Kernel kernel, ScalarType scalar);

}  // namespace lacuna::detail
