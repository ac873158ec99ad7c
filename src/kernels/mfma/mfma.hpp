#pragma once

#include "kernels/families.hpp"

/// The kernels for AMD's matrix cores. A CPU runs them too, slowly, to test them.
namespace lacuna::detail {

template <class Device>
KernelFamily<Device> mfma_family(Kernel kernel, const char* name);

}  // namespace lacuna::detail
