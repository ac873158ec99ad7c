#pragma once

#include "kernels/gradient_problem.hpp"

#include <vector>

struct CUstream_st;

/// The tensor-core kernels, which nvcc compiles apart from Kokkos and its architecture flag. The
/// input and the weights must be made of whole, aligned chunks. All but the split kernels multiply
/// `float` as TF32.
namespace lacuna::detail {

struct TensorCoreKernel {
  Tile tile;
  /// Launches on the current device, and returns a cudaError_t.
  int (*launch)(const ConvProblem& problem, int processors, CUstream_st* stream);
};

const std::vector<TensorCoreKernel>& mma_sync_kernels(ScalarType scalar);
/// For half and bfloat16, one group, and rows of one chunk. The layer must be no wider than the
/// tile. They read a stored table or a RowTable, and the narrowest comes first.
const std::vector<TensorCoreKernel>& mma_narrow_kernels(ScalarType scalar);
/// For float alone, which they multiply to its full accuracy.
const std::vector<TensorCoreKernel>& mma_split_kernels(ScalarType scalar);
/// The same. The weights come from split_weights().
const std::vector<TensorCoreKernel>& wgmma_split_kernels(ScalarType scalar);
/// Writes the high parts of a problem's weights, and then their low parts. Returns a cudaError_t.
int split_weights(const ConvProblem& problem, float* parts, CUstream_st* stream);
/// There are none for double.
const std::vector<TensorCoreKernel>& wgmma_kernels(ScalarType scalar);
/// For half, bfloat16 and int8, and one group. The weights are Panels.
const std::vector<TensorCoreKernel>& wgmma_sparse_kernels(ScalarType scalar);

struct GradientKernel {
  GradientTile tile;
  int (*launch)(const GradientProblem& problem, CUstream_st* stream);
};

const std::vector<GradientKernel>& mma_sync_gradients(ScalarType scalar);
const std::vector<GradientKernel>& mma_split_gradients(ScalarType scalar);
/// There are some only for half and bfloat16.
const std::vector<GradientKernel>& wgmma_gradients(ScalarType scalar);

}  // namespace lacuna::detail
