#pragma once

#include "core/execution.hpp"

#include <algorithm>
#include <string_view>

namespace lacuna::detail {

/// What decides which kernels an instance can run.
struct Hardware {
  bool is_cpu = false;
  int cuda_generation = 0;  ///< the major compute capability of an NVIDIA GPU
  /// Whether three TF32 products take less time than one in float32. Not so on graphics cards.
  bool has_fast_tf32 = false;
  bool has_mfma = false;  ///< an AMD GPU with matrix cores for half and bfloat16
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
  const cudaDeviceProp& card = exec.cuda_device_prop();
  return {false, card.major,
          card.major == 9 || card.major == 10 || (card.major == 8 && card.minor == 0)};
}

inline int processor_count(const Kokkos::Cuda& exec) {
  return exec.cuda_device_prop().multiProcessorCount;
}
#elif defined(KOKKOS_ENABLE_HIP)
inline Hardware hardware_of(const Kokkos::DefaultExecutionSpace& exec) {
  const std::string_view card = std::string_view(exec.hip_device_prop().gcnArchName).substr(0, 6);
  return {false, 0, false, card == "gfx90a" || card == "gfx942" || card == "gfx950"};
}
#endif

}  // namespace lacuna::detail
