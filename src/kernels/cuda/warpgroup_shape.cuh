#pragma once

#include "kernels/cuda/ptx_hopper.cuh"
#include "kernels/cuda/tile_io.cuh"

namespace lacuna::detail {

/// Hopper: each warpgroup takes 64-row blocks of a stage, and all its filters.
template <class T, int warpgroups, int blocks, int columns, int stage_count>
struct WarpgroupShape {
  using Scalar = T;
  static constexpr int threads = 128 * warpgroups;
  static constexpr int row_blocks = blocks;
  static constexpr int rows = 64 * warpgroups * blocks;
  static constexpr int channels = columns;
  static constexpr int warp_channels = columns;
  static constexpr int stages = stage_count;
  static constexpr int shared_limit = 227 * 1024;
  using Sums = SumOf<T>[blocks][columns / 2];

  static __device__ __forceinline__ int first_row(int block) {
    return (threadIdx.x / 128 * blocks + block) * 64 + threadIdx.x / 32 % 4 * 16;
  }
  static __device__ __forceinline__ int first_column() { return 0; }
  static __device__ __forceinline__ void publish() { ptx::publish_to_tensor_cores(); }
};

}  // namespace lacuna::detail
