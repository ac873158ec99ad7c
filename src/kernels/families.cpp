#include "kernels/families.hpp"

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "kernels/cuda/family.hpp"
#include "kernels/portable/family.hpp"
#include "kernels/simd/family.hpp"

namespace lacuna::detail {

template <class Device>
const std::vector<KernelFamily<Device>>& kernel_families() {
  // Never destroyed: a program may convolve while static objects are going.
  static const auto* const table = new std::vector<KernelFamily<Device>>{
      tensor_core_family<Device, Wgmma>(Kernel::wgmma, "wgmma"),
      tensor_core_family<Device, MmaSync>(Kernel::mma_sync, "mma_sync"),
      simd_family<Device, avx512_instructions>(Kernel::simd_avx512, "simd_avx512"),
      simd_family<Device, avx2_instructions>(Kernel::simd_avx2, "simd_avx2"),
      simd_family<Device, generic_instructions>(Kernel::simd_generic, "simd_generic"),
      portable_family<Device>(Kernel::portable, "portable"),
      // Only takes_sparse_cores() picks it, because it gains on large layers alone.
      tensor_core_family<Device, WgmmaSparse>(Kernel::wgmma_sparse, "wgmma_sparse"),
  };
  return *table;
}

template <class Device>
const KernelFamily<Device>& family_of(Kernel kernel) {
  const auto& families = kernel_families<Device>();
  const auto found = std::find_if(families.begin(), families.end(),
                                  [kernel](const auto& family) { return family.kernel == kernel; });
  if (found == families.end())
    fail("convolve", "no kernel has the number ", static_cast<int>(kernel));
  return *found;
}

#define INSTANTIATE(Device)               \
  LACUNA_COMPILE(kernel_families<Device>) \
  LACUNA_COMPILE(family_of<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
