// An eager network waits for the host, which takes longer to launch a small kernel than the GPU
// takes to run it. So several kernels share one launch here, with a barrier between them.

#pragma once

#include "core/arithmetic.hpp"
#include "core/execution.hpp"

#include <cooperative_groups.h>

namespace lacuna::python {

/// The arguments of one for_each_index().
template <class Body>
struct Phase {
  std::int64_t count;
  Body body;
};

template <class Body>
__device__ __forceinline__ void run_phase(const Phase<Body>& phase) {
  constexpr std::int64_t threads = detail::each_index_threads;
  for (std::int64_t first = blockIdx.x * threads; first < phase.count;
       first += gridDim.x * threads) {
    if (first + threadIdx.x < phase.count) phase.body(first + threadIdx.x);
    __syncthreads();  // the next round reuses the body's shared memory
  }
}

template <class First, class... Others>
__global__ void __launch_bounds__(detail::each_index_threads)
    phases_kernel(const LACUNA_GRID_CONSTANT Phase<First> first,
                  const LACUNA_GRID_CONSTANT Phase<Others>... others) {
  run_phase(first);
  ((cooperative_groups::this_grid().sync(), run_phase(others)), ...);
}

/// Runs the phases in order. Returns false, with nothing launched, if the GPU refuses.
template <class... Bodies>
bool launch_phases(const Kokkos::Cuda& exec, Phase<Bodies>... phases) {
  constexpr int threads = detail::each_index_threads;
  const auto* const kernel = reinterpret_cast<const void*>(phases_kernel<Bodies...>);
  if (detail::use_device(exec.cuda_device()) != cudaSuccess) return false;
  // All blocks must run at once, and a barrier takes longer with more. A process has one GPU.
  static const int most_blocks = [&] {
    int resident = 0;
    int processors = 0;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, threads, 0);
    cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, exec.cuda_device());
    return std::min(resident, 4) * processors;
  }();
  const auto blocks = static_cast<unsigned>(std::min<std::int64_t>(
      detail::ceil_divide(std::max({phases.count...}), threads), most_blocks));
  void* arguments[] = {&phases...};
  if (cudaLaunchCooperativeKernel(kernel, blocks, threads, arguments, 0, exec.cuda_stream()) ==
      cudaSuccess) {
    return true;
  }
  static_cast<void>(cudaGetLastError());
  return false;
}

}  // namespace lacuna::python
