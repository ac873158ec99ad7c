// Float32 on tensor cores, to float32's accuracy. Each operand is cut into a high and a low TF32
// number, and the three products that matter are added.
//
// Tensor cores round their sums toward zero, which over a long sum would add up to a bias. So each
// instruction's products start from zero, and an ordinary addition takes them into the sum.
//
// Tensor cores lose bits of subnormal numbers, and an operand below 1e-31 may have such a part.
// That is left out at first. A warp that meets one goes through its operands again, and adds what
// those parts contribute, scaled up. For other operands this is an exact zero, so a row's bits
// still do not depend on its tile.

#pragma once

#include "kernels/cuda/ptx.cuh"

namespace lacuna::detail {

/// Tensor cores ignore these bits of a float.
constexpr std::uint32_t beyond_tf32 = 0x1fffU;

/// The nearest finite TF32 number that is not subnormal. So an infinity or NaN enters one product
/// only, as the low part.
__device__ __forceinline__ float high_part(float value) {
  const float limit = __uint_as_float(0x7f7fe000U);
#if __CUDA_ARCH__ >= 860
  asm("min.ftz.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(limit));
#else
  asm("min.ftz.f32 %0, %0, %1;" : "+f"(value) : "f"(limit));
  value = fmaxf(value, -limit);
#endif
  return __uint_as_float((__float_as_uint(value) + 0x1000U) & ~beyond_tf32);
}

/// A value is `high + low + lost()`, and one of the last two is zero.
struct FloatParts {
  float high;
  float low;
  float rest;  ///< `low`, or the subnormal number in whose place that is zero

  __device__ __forceinline__ explicit FloatParts(std::uint32_t word) {
    const float value = __uint_as_float(word);
    high = high_part(value);
    rest = value - high;
    asm("sub.ftz.f32 %0, %1, %2;" : "=f"(low) : "f"(value), "f"(high));
  }

  [[nodiscard]] __device__ __forceinline__ bool has_lost_bits() const {
    return rest < low || rest > low;
  }
  [[nodiscard]] __device__ __forceinline__ float lost() const { return has_lost_bits() ? rest : 0; }
};

template <int count>
struct SplitFloats {
  std::uint32_t high[count];
  std::uint32_t low[count];

  __device__ __forceinline__ void set(int i, const FloatParts& parts) {
    high[i] = __float_as_uint(parts.high);
    low[i] = __float_as_uint(parts.low);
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
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const FloatParts parts(words[i]);
      operand.set(i, parts);
      has_lost_bits_ |= parts.has_lost_bits();
    }
  }
  [[nodiscard]] __device__ __forceinline__ bool has_lost_bits() const { return has_lost_bits_; }

  static __device__ __forceinline__ void multiply(float* sums, const Operand<4>& a,
                                                  const Operand<2>& b) {
    float products[4] = {};
    add_split_product(products, a, b);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += products[i];
  }

 private:
  bool has_lost_bits_ = false;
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
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const FloatParts parts(words[i]);
      operand.finite.set(i, parts);
      if (!isfinite(parts.low)) operand.finite.low[i] = 0;
      operand.lost.set(i, FloatParts(__float_as_uint(parts.lost() * scale)));
    }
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
