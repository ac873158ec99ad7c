// Float32 on tensor cores, to float32's accuracy. Each operand is cut into a high and a low TF32
// number, and the three products that matter are added.
//
// Tensor cores round their sums toward zero, which over a long sum would add up to a bias. So each
// instruction's products start from zero, and an ordinary addition takes them into the sum.

#pragma once

#include "kernels/cuda/ptx.cuh"

namespace lacuna::detail {

template <int count>
struct SplitFloats {
  std::uint32_t high[count];
  std::uint32_t low[count];

  /// The high part is always finite, so an infinity or NaN enters one product only, as its low
  /// part.
  __device__ __forceinline__ void assign(const std::uint32_t* words) {
    const float largest_tf32 = __uint_as_float(0x7f7fe000U);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const float value = __uint_as_float(words[i]);
      float finite = 0;
#if __CUDA_ARCH__ >= 860
      asm("min.xorsign.abs.f32 %0, %1, %2;" : "=f"(finite) : "f"(value), "f"(largest_tf32));
#else
      finite = fmaxf(fminf(value, largest_tf32), -largest_tf32);
#endif
      high[i] = (__float_as_uint(finite) + 0x1000U) & ~0x1fffU;
      low[i] = __float_as_uint(value - __uint_as_float(high[i]));
    }
  }
};

/// Adds the product of 16 rows and 8 columns, 8 deep.
__device__ __forceinline__ void multiply_split(float* sums, const SplitFloats<4>& a,
                                               const SplitFloats<2>& b) {
  float products[4] = {};
  ptx::multiply_16x8<float>(products, a.low, b.high);
  ptx::multiply_16x8<float>(products, a.high, b.low);
  ptx::multiply_16x8<float>(products, a.high, b.high);
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += products[i];
}

}  // namespace lacuna::detail
