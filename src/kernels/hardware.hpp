#pragma once

#include "core/execution.hpp"

#include <algorithm>

namespace lacuna::detail {

/// What decides which kernels an instance can run.
struct Hardware {
  bool is_cpu = false;
  int cuda_generation = 0;  ///< the major compute capability of an NVIDIA GPU
};

template <class Space>
Hardware hardware_of(const Space& /*exec*/) {
  return {runs_on_host<Space>, 0};
}

template <class Space>
int processor_count(const Space& exec) {
  constexpr int threads_per_gpu_processor = 2048;
  return std::max(1, exec.concurrency() / (runs_on_host<Space> ? 1 : threads_per_gpu_processor));
}

#if defined(KOKKOS_ENABLE_CUDA)
inline Hardware hardware_of(const Kokkos::Cuda& exec) {
  return {false, exec.cuda_device_prop().major};
}

inline int processor_count(const Kokkos::Cuda& exec) {
  return exec.cuda_device_prop().multiProcessorCount;
}
#endif

}  // namespace lacuna::detail
