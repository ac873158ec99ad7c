// Float32 on tensor cores, to float32's accuracy. Each operand is cut into a high and a low TF32
// number, and the three products that matter are added.
//
// Tensor cores round their sums toward zero, which over a long sum would add up to a bias. So each
// instruction's products start from zero, and an ordinary addition takes them into the sum.
//
// The low part of an operand below 1e-31 may be subnormal, and TF32 then lacks its last bits. A
// warp that meets such a part goes through its operands again, and adds what those bits contribute.
// That is an exact zero for the other operands, so a row's bits still do not depend on its tile.

#pragma once

#include "kernels/cuda/ptx.cuh"

namespace lacuna::detail {

/// Tensor cores ignore these bits of a float.
constexpr std::uint32_t beyond_tf32 = 0x1fffU;

/// A NaN gives the limit.
__device__ __forceinline__ float within_tf32(float value) {
  const float limit = __uint_as_float(0x7f7fe000U);
#if __CUDA_ARCH__ >= 860
  asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(limit));
  return value;
#else
  return fmaxf(fminf(value, limit), -limit);
#endif
}

template <int count>
struct SplitFloats {
  std::uint32_t high[count];
  std::uint32_t low[count];

  /// The high part is always finite, so an infinity or NaN enters one product only, as its low
  /// part.
  __device__ __forceinline__ void assign(const std::uint32_t* words) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const float value = __uint_as_float(words[i]);
      high[i] = (__float_as_uint(within_tf32(value)) + 0x1000U) & ~beyond_tf32;
      low[i] = __float_as_uint(value - __uint_as_float(high[i]));
    }
  }
};

/// Adds the product of 16 rows and 8 columns, 8 deep.
__device__ __forceinline__ void add_split_product(float* products, const SplitFloats<4>& a,
                                                  const SplitFloats<2>& b) {
  ptx::multiply_16x8<float>(products, a.low, b.high);
  ptx::multiply_16x8<float>(products, a.high, b.low);
  ptx::multiply_16x8<float>(products, a.high, b.high);
}

/// The first pass.
class MainTerms {
 public:
  static constexpr int unrolled_steps = 8;
  template <int count>
  using Operand = SplitFloats<count>;

  template <int count>
  __device__ __forceinline__ void take(Operand<count>& operand, const std::uint32_t* words) {
    operand.assign(words);
    // Doubling drops the sign, and the subtraction makes a zero the largest.
#pragma unroll
    for (const std::uint32_t low : operand.low) least_ = min(least_, 2 * low - 1);
  }
  [[nodiscard]] __device__ __forceinline__ bool has_lost_bits() const { return least_ < 0xffffffU; }

  static __device__ __forceinline__ void multiply(float* sums, const Operand<4>& a,
                                                  const Operand<2>& b) {
    float products[4] = {};
    add_split_product(products, a, b);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += products[i];
  }

 private:
  std::uint32_t least_ = ~0U;
};

/// The second pass, which is rare.
struct LostTerms {
  static constexpr int unrolled_steps = 1;
  static constexpr float scale = 0x1p40F;

  template <int count>
  struct Operand {
    SplitFloats<count> finite;
    SplitFloats<count> lost;  ///< times `scale`
  };

  template <int count>
  static __device__ __forceinline__ void take(Operand<count>& operand, const std::uint32_t* words) {
    operand.finite.assign(words);
    std::uint32_t lost[count];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      std::uint32_t& low = operand.finite.low[i];
      const bool is_subnormal = (low & 0x7f800000U) == 0;
      const float bits = __uint_as_float(low & (0x80000000U | beyond_tf32));
      lost[i] = is_subnormal ? __float_as_uint(bits * scale) : 0;
      if (!isfinite(__uint_as_float(low))) low = 0;
    }
    operand.lost.assign(lost);
  }

  static __device__ __forceinline__ void multiply(float* sums, const Operand<4>& a,
                                                  const Operand<2>& b) {
    float products[4] = {};
    add_split_product(products, a.lost, b.finite);
    add_split_product(products, a.finite, b.lost);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(products[i], 1 / scale, sums[i]);
  }
};

/// Calls `pass(terms)` with each kind of terms that the warp's operands need.
template <class Pass>
__device__ __forceinline__ void add_all_terms(const Pass& pass) {
  MainTerms main;
  pass(main);
  if (!__any_sync(~0U, main.has_lost_bits())) return;
  LostTerms lost;
  pass(lost);
}

}  // namespace lacuna::detail
