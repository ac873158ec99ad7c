#pragma once

#include "kernels/cuda/tensor_cores.hpp"

#include <atomic>
#include <cstdint>

namespace lacuna::detail {

struct LaunchShape {
  int blocks;
  int threads;
  int shared_bytes;
  int most_shared_bytes;  ///< for any problem
};

/// Returns a cudaError_t.
template <auto kernel, class Problem>
int launch_kernel(const Problem& problem, const LaunchShape& shape, cudaStream_t stream) {
  // The limit on shared memory is raised once for each device.
  static std::atomic<std::uint64_t> prepared_devices{0};
  int device = 0;
  cudaError_t status = cudaGetDevice(&device);
  const std::uint64_t bit = device < 64 ? std::uint64_t{1} << device : 0;
  if (status == cudaSuccess && (prepared_devices & bit) == 0) {
    status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  shape.most_shared_bytes);
  }
  if (status != cudaSuccess) return status;
  prepared_devices |= bit;

  kernel<<<shape.blocks, shape.threads, shape.shared_bytes, stream>>>(problem);
  return cudaGetLastError();
}

template <class... Pipelines>
const std::vector<TensorCoreKernel>& kernel_list() {
  static const std::vector<TensorCoreKernel> kernels = {{Pipelines::tile, Pipelines::launch}...};
  return kernels;
}

}  // namespace lacuna::detail
