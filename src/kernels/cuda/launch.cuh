#pragma once

#include "core/chained_launch.cuh"
#include "kernels/cuda/tensor_cores.hpp"

#include <atomic>
#include <cstdint>

namespace lacuna::detail {

/// Returns a cudaError_t. No problem needs more shared memory than `most_shared_bytes`.
template <auto kernel, int most_shared_bytes, class Problem>
int launch_kernel(const Problem& problem, const LaunchShape& shape, cudaStream_t stream) {
  // The limit on shared memory is raised once for each device.
  static std::atomic<std::uint64_t> prepared_devices{0};
  int device = 0;
  cudaError_t status = cudaGetDevice(&device);
  const std::uint64_t bit = device < 64 ? std::uint64_t{1} << device : 0;
  if (status == cudaSuccess && (prepared_devices & bit) == 0) {
    status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  most_shared_bytes);
  }
  if (status != cudaSuccess) return status;
  prepared_devices |= bit;

  void* arguments[] = {const_cast<Problem*>(&problem)};
  return launch_chained(reinterpret_cast<const void*>(kernel), shape, arguments, stream);
}

template <class... Pipelines>
const std::vector<TensorCoreKernel>& kernel_list() {
  static const std::vector<TensorCoreKernel> kernels = {{Pipelines::tile, Pipelines::launch}...};
  return kernels;
}

}  // namespace lacuna::detail
