// sm_80 and later. So that transposed reads meet no bank conflict, lines of 16-bit values are
// swizzled and others are padded, which slows the copies.
// A narrow tile has too few weights for four warps, so they share out the pairs instead.

#pragma once

#include "kernels/cuda/gradient.cuh"

namespace lacuna::detail {

template <class T, int side, int warps_down, int warps_across, int stage_bytes_deep,
          int stage_count>
struct WarpGradient {
  using Scalar = T;
  using Sum = Accumulator<T>;
  static constexpr int threads = 128;
  static constexpr int outputs = side;
  static constexpr int inputs = side;
  static constexpr int depth = stage_bytes_deep / sizeof(T);
  static constexpr int stages = stage_count;
  static constexpr int pending = 0;
  static constexpr int shared_limit = 99 * 1024;

  static constexpr int layer_warps = warps_down * warps_across;
  static constexpr int layers = 4 / layer_warps;
  static constexpr int row_blocks = side / warps_down / 16;
  static constexpr int warp_inputs = side / warps_across;
  static constexpr int instruction_depth = 32 / sizeof(T);
  using Sums = Sum[row_blocks][warp_inputs / 2];

  static constexpr int line_bytes = side * sizeof(T) + (sizeof(T) == 2 ? 0 : 32);
  static constexpr int upstream_bytes = depth * line_bytes;
  static constexpr int stage_bytes = 2 * upstream_bytes;

  template <int channels>
  static __device__ __forceinline__ std::uint32_t offset(int pair, int lane, int chunk) {
    constexpr unsigned spread = smaller(line_bytes / chunk_bytes, 8);
    const unsigned twist = sizeof(T) == 2 ? pair % 8U / (8 / spread) : 0;
    return pair * line_bytes + ((lane + chunk) ^ twist) * chunk_bytes;
  }

  static __device__ __forceinline__ int layer() { return threadIdx.x / 32 / layer_warps; }
  static __device__ __forceinline__ int first_output(int block) {
    return (threadIdx.x / 32 % layer_warps / warps_across * row_blocks + block) * 16;
  }
  static __device__ __forceinline__ int first_input() {
    return threadIdx.x / 32 % warps_across * warp_inputs;
  }
  static __device__ __forceinline__ void publish() {}

  template <class Reduce>
  static __device__ __forceinline__ void with_width(int /*inputs_left*/, const Reduce& reduce) {
    reduce(Width<side>());
  }

  template <class Load>
  static __device__ __forceinline__ void multiply(Sums& sums, Width<side> /*width*/,
                                                  std::uint32_t stage, const Load& load_ahead) {
    load_ahead();
#pragma unroll
    for (int k = 0; k < depth / layers; k += instruction_depth) {
      const std::uint32_t line = stage + (layer() * (depth / layers) + k) * line_bytes;
      if constexpr (sizeof(T) == 2) {
        multiply_halves(sums, line, line + upstream_bytes);
      } else {
        multiply_words(sums, line + first_output(0) * sizeof(T),
                       line + upstream_bytes + first_input() * sizeof(T));
      }
    }
  }

  static __device__ __forceinline__ void multiply_halves(Sums& sums, std::uint32_t upstream,
                                                         std::uint32_t input) {
    const int lane = threadIdx.x % 32;
    std::uint32_t a[row_blocks][4];
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) {
      ptx::load_transposed(a[m], upstream + offset<side>(lane / 16 * 8 + lane % 8, lane / 8 % 2,
                                                         first_output(m) / 8));
    }
#pragma unroll
    for (int n = 0; n < warp_inputs; n += 16) {
      std::uint32_t b[4];
      ptx::load_transposed(b, input + offset<side>(lane % 16, lane / 16, (first_input() + n) / 8));
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) {
        ptx::multiply_16x8<T>(&sums[m][n / 2], a[m], b);
        ptx::multiply_16x8<T>(&sums[m][n / 2 + 4], a[m], b + 2);
      }
    }
  }

  /// ldmatrix transposes only 16-bit values, so these are read one at a time.
  static __device__ __forceinline__ void multiply_words(Sums& sums, std::uint32_t upstream,
                                                        std::uint32_t input) {
    using Word = std::conditional_t<sizeof(T) == 8, double, std::uint32_t>;
    constexpr int fours = instruction_depth / 4;
    const std::uint32_t own = threadIdx.x % 4 * line_bytes + threadIdx.x % 32 / 4 * sizeof(T);
    Word a[row_blocks][2 * fours];
#pragma unroll
    for (int i = 0; i < row_blocks * 2 * fours; ++i) {
      const int m = i / (2 * fours);
      const int part = i % (2 * fours);
      ptx::load_word(a[m][part], upstream + own + part / 2 * 4 * line_bytes +
                                     (m * 16 + part % 2 * 8) * sizeof(T));
    }
#pragma unroll
    for (int n = 0; n < warp_inputs; n += 8) {
      Word b[fours];
#pragma unroll
      for (int i = 0; i < fours; ++i)
        ptx::load_word(b[i], input + own + i * 4 * line_bytes + n * sizeof(T));
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) {
        if constexpr (sizeof(T) == 8) {
          ptx::multiply_16x8(&sums[m][n / 2], a[m][0], a[m][1], b[0]);
        } else {
          ptx::multiply_16x8<T>(&sums[m][n / 2], a[m], b);
        }
      }
    }
  }

  /// Adds the other layers' sums to the first's. True for the warps that then hold the result.
  static __device__ __forceinline__ bool finish(Sums& sums, char* shared) {
    if constexpr (layers > 1) {
      constexpr int per_block = warp_inputs / 2;
      constexpr int count = row_blocks * per_block;
      static_assert(count * threads * sizeof(Sum) <= stages * stage_bytes);
      Sum* const exchange = reinterpret_cast<Sum*>(shared) + threadIdx.x;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < count; ++i) exchange[i * threads] = sums[i / per_block][i % per_block];
      __syncthreads();
      for (int other = 1; other < layers && layer() == 0; ++other) {
#pragma unroll
        for (int i = 0; i < count; ++i)
          sums[i / per_block][i % per_block] += exchange[i * threads + other * layer_warps * 32];
      }
    }
    return layer() == 0;
  }
};

}  // namespace lacuna::detail
