#include "kernels/families.hpp"

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "kernels/cuda/family.hpp"
#include "kernels/mfma/mfma.hpp"
#include "kernels/narrow/narrow.hpp"
#include "kernels/portable/family.hpp"
#include "kernels/simd/family.hpp"

namespace lacuna::detail {

template <class Device>
const std::vector<KernelFamily<Device>>& kernel_families() {
  // Never destroyed: a program may convolve while static objects are going.
  static const auto* const table = new std::vector<KernelFamily<Device>>{
      narrow_family<Device>(Kernel::narrow, "narrow"),
      tensor_core_family<Device, Wgmma>(Kernel::wgmma, "wgmma"),
      tensor_core_family<Device, MmaSync>(Kernel::mma_sync, "mma_sync"),
      tensor_core_family<Device, WgmmaSplit>(Kernel::wgmma_split, "wgmma_split"),
      tensor_core_family<Device, MmaSplit>(Kernel::mma_split, "mma_split"),
      mfma_family<Device>(Kernel::mfma, "mfma"),
      simd_bfloat16_family<Device, bfloat16_amx_instructions, 16>(Kernel::simd_amx, "simd_amx"),
      simd_bfloat16_family<Device, bfloat16_dot_instructions, 16>(Kernel::simd_avx512_bf16,
                                                                  "simd_avx512_bf16"),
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
