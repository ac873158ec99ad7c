// Describes the weights to Hopper's copy engine, which then stages a tile's filters by itself.

#pragma once

#include "kernels/cuda/tile_io.cuh"

#include <cuda.h>

namespace lacuna::detail {

/// Layout::channel_of() permutes each this many filters among themselves.
constexpr int filter_bundle = 32;

/// A box has one stage's depth of `box_filters` filters. Its middle axes are the three fields of
/// bits that channel_of() moves. False if the weights do not fall into whole stages and bundles.
inline bool map_filters(const ConvProblem& problem, int box_filters, CUtensorMap& map) {
  // The driver's library is not linked, so that a program also starts where there is no GPU.
  static const auto encode = [] {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  const cuuint64_t tap_bytes = cuuint64_t{1} * problem.in_channels * size_of(problem.scalar);
  const cuuint64_t line = tap_bytes * problem.neighbors.taps;
  if (encode == nullptr || tap_bytes % stage_row_bytes != 0 || line >= cuuint64_t{1} << 31 ||
      problem.out_channels % filter_bundle != 0) {
    return false;
  }
  const cuuint64_t bundles = cuuint64_t{1} * problem.groups * problem.out_channels / filter_bundle;
  const cuuint64_t extents[] = {line, 2, 4, 4, bundles};
  const cuuint64_t strides[] = {line, 8 * line, 2 * line, filter_bundle * line};
  const cuuint32_t box[] = {stage_row_bytes, 2, 4, 4, cuuint32_t(box_filters / filter_bundle)};
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  return encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 5, const_cast<void*>(problem.weights), extents,
                strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

}  // namespace lacuna::detail
