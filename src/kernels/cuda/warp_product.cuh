// sm_80 and later: each warp loads its part of a stage into registers and multiplies it there.

#pragma once

#include "kernels/cuda/tile_io.cuh"

namespace lacuna::detail {

template <class T, int warps_down, int warps_across, int blocks, int columns, int stage_count>
struct WarpProduct {
  using Scalar = T;
  static constexpr int threads = 32 * warps_down * warps_across;
  static constexpr int row_blocks = blocks;
  static constexpr int rows = 16 * blocks * warps_down;
  static constexpr int channels = columns;
  static constexpr int warp_channels = columns / warps_across;
  static constexpr int stages = stage_count;

  /// The least that any of these GPUs allows a block.
  static constexpr int shared_limit = 99 * 1024;
  /// An instruction takes its doubles from across the whole stage, so a tap must fill stages.
  static constexpr int instruction_chunks = std::is_same_v<T, double> ? stage_chunks : 2;
  using Sums = SumOf<T>[blocks][warp_channels / 2];

  static __device__ __forceinline__ int first_row(int block) {
    return (threadIdx.x / 32 / warps_across * blocks + block) * 16;
  }
  static __device__ __forceinline__ int first_column() {
    return threadIdx.x / 32 % warps_across * warp_channels;
  }
  static __device__ __forceinline__ void publish() {}
  static __device__ __forceinline__ void finish(Sums& /*sums*/) {}

  static __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t stage) {
    const std::uint32_t inputs = stage + first_row(0) * stage_row_bytes;
    const std::uint32_t filters = stage + (rows + first_column()) * stage_row_bytes;
    if constexpr (std::is_same_v<T, double>) {
      multiply_doubles(sums, inputs, filters);
    } else {
      multiply_fragments(sums, inputs, filters);
    }
  }

  static __device__ __forceinline__ void multiply_fragments(Sums& sums, std::uint32_t inputs,
                                                            std::uint32_t filters) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int chunk = 0; chunk < stage_chunks; chunk += 2) {
      const std::uint32_t own_input = inputs + swizzled(lane % 16, chunk + lane / 16);
      const std::uint32_t own_filter =
          filters + swizzled(lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
      std::uint32_t a[blocks][4];
#pragma unroll
      for (int m = 0; m < blocks; ++m)
        ptx::load_matrices(a[m], own_input + m * 16 * stage_row_bytes);
#pragma unroll
      for (int n = 0; n < warp_channels; n += 16) {
        std::uint32_t b[4];
        ptx::load_matrices(b, own_filter + n * stage_row_bytes);
#pragma unroll
        for (int m = 0; m < blocks; ++m) {
          ptx::multiply_16x8<T>(&sums[m][n / 2], a[m], b);
          ptx::multiply_16x8<T>(&sums[m][n / 2 + 4], a[m], b + 2);
        }
      }
    }
  }

  /// Inputs and filters may permute their depth alike. This order reads whole chunks, and has no
  /// bank conflicts.
  static __device__ __forceinline__ void multiply_doubles(Sums& sums, std::uint32_t inputs,
                                                          std::uint32_t filters) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      const std::uint32_t own = swizzled(lane / 4, lane % 4 * 2 + odd);
      double a[2 * blocks][2];
#pragma unroll
      for (int m = 0; m < 2 * blocks; ++m)
        ptx::load_doubles(a[m], inputs + own + m * swizzle_bytes);
#pragma unroll
      for (int n = 0; n < warp_channels; n += 8) {
        double b[2];
        ptx::load_doubles(b, filters + own + n * stage_row_bytes);
#pragma unroll
        for (int i = 0; i < 2 * blocks; ++i) {
          const int m = i % blocks;
          const int k = i / blocks;
          ptx::multiply_16x8(&sums[m][n / 2], a[2 * m][k], a[2 * m + 1][k], b[k]);
        }
      }
    }
  }
};

}  // namespace lacuna::detail
