#pragma once

#include <lacuna/core/device.hpp>

#if defined(KOKKOS_ENABLE_CUDA)
#include "core/chained_launch.cuh"
#endif

#include <atomic>
#include <cstdint>
#include <string>
#include <type_traits>

/// Launching and waiting, and the few places where Kokkos's versions and backends differ.
namespace lacuna::detail {

template <class Space>
constexpr bool runs_on_host = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

/// Instances with one key run their work in order. Host instances finish before they return.
template <class Space>
std::uintptr_t queue_key(const Space& /*exec*/) {
  return 0;
}
#if defined(KOKKOS_ENABLE_CUDA)
inline std::uintptr_t queue_key(const Kokkos::Cuda& exec) {
  return reinterpret_cast<std::uintptr_t>(exec.cuda_stream());
}
#elif defined(KOKKOS_ENABLE_HIP)
inline std::uintptr_t queue_key(const Kokkos::DefaultExecutionSpace& exec) {
  return reinterpret_cast<std::uintptr_t>(exec.hip_stream());
}
#elif defined(KOKKOS_ENABLE_SYCL)
inline std::uintptr_t queue_key(const Kokkos::DefaultExecutionSpace& exec) {
  return exec.impl_instance_id();
}
#endif

#if KOKKOS_VERSION >= 40000
using PinnedSpace = Kokkos::SharedHostPinnedSpace;
#elif defined(KOKKOS_ENABLE_CUDA)
using PinnedSpace = Kokkos::CudaHostPinnedSpace;
#elif defined(KOKKOS_ENABLE_HIP)
using PinnedSpace = Kokkos::Experimental::HIPHostPinnedSpace;
#else
using PinnedSpace = Kokkos::HostSpace;
#endif
using PinnedDevice = Kokkos::Device<Kokkos::DefaultExecutionSpace, PinnedSpace>;

template <class Space>
void wait_for(const Space& exec) {
#if KOKKOS_VERSION >= 30500
  exec.fence("lacuna::wait");
#else
  exec.fence();
#endif
}

/// Remembers which instance is writing something that is cached, so that another can wait for it.
class Origin {
 public:
  template <class Space>
  void record(const Space& exec) {
    key_ = queue_key(exec);
    is_finished_ = false;
  }
  void finish() const { is_finished_ = true; }

  /// The fence is global because the writer's stream may be gone by now. It happens at most once.
  template <class Space>
  void make_visible_to(const Space& exec) const {
    if (is_finished_ || key_ == queue_key(exec)) return;
    Kokkos::fence();
    finish();
  }

 private:
  std::uintptr_t key_ = 0;
  mutable std::atomic<bool> is_finished_{true};
};

/// A named phase for Kokkos Tools.
class Region {
 public:
  explicit Region(const std::string& name) { Kokkos::Profiling::pushRegion(name); }
  ~Region() { Kokkos::Profiling::popRegion(); }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
};

/// Without this hint Kokkos sends larger functors through constant memory, and waits to do so.
template <class Policy>
auto lightweight(const Policy& policy) {
  return Kokkos::Experimental::require(policy,
                                       Kokkos::Experimental::WorkItemProperty::HintLightWeight);
}

template <class Space>
auto range(const Space& exec, std::int64_t count) {
  return lightweight(Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>(exec, 0, count));
}

template <class Space, class Body>
void for_each_index(const Space& exec, const char* label, std::int64_t count, const Body& body) {
  if (count > 0) Kokkos::parallel_for(label, range(exec, count), body);
}

#if defined(KOKKOS_ENABLE_CUDA)
constexpr int each_index_threads = 128;

// Without this, a body that indexes its own members is first copied to each thread's stack.
#if CUDART_VERSION >= 11070 && !(defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700)
#define LACUNA_GRID_CONSTANT __grid_constant__
#else
#define LACUNA_GRID_CONSTANT
#endif

template <class Body>
__global__ void __launch_bounds__(each_index_threads)
    each_index_kernel(const LACUNA_GRID_CONSTANT Body body, std::int64_t count) {
  await_previous_kernel();
  const std::int64_t i = std::int64_t{blockIdx.x} * each_index_threads + threadIdx.x;
  if (i < count) body(i);
}

/// Kokkos Tools see it as a parallel_for.
void launch_each_index(const Kokkos::Cuda& exec, const char* label, const void* kernel,
                       std::int64_t count, const void* body);

/// Maps and norms are chains of kernels that take less time than Kokkos needs to launch them.
/// Adjacent indices from each multiple of 32 form a warp.
template <class Body>
void for_each_index(const Kokkos::Cuda& exec, const char* label, std::int64_t count,
                    const Body& body) {
  if (count <= 0) return;
  launch_each_index(exec, label, reinterpret_cast<const void*>(each_index_kernel<Body>), count,
                    &body);
}
#endif

template <class Space, class Body>
std::int64_t sum_over(const Space& exec, const char* label, std::int64_t count, const Body& term) {
  std::int64_t total = 0;
  Kokkos::parallel_reduce(
      label, range(exec, count),
      KOKKOS_LAMBDA(std::int64_t i, std::int64_t & sum) { sum += term(i); }, total);
  return total;
}

/// Writes the sum of the terms before i to `offsets[i]`, for i up to and including `count`.
template <class Space, class Sum, class Body>
void exclusive_sum(const Space& exec, const char* label, std::int64_t count, Sum* offsets,
                   const Body& term) {
  Kokkos::parallel_scan(
      label, range(exec, count + 1), KOKKOS_LAMBDA(std::int64_t i, Sum & sum, bool is_final) {
        if (is_final) offsets[i] = sum;
        if (i < count) sum += term(i);
      });
}

/// Copies values from the memory of `exec` to the host, and waits for them.
template <class Space, class T>
void read_back(const Space& exec, const T* source, T* destination, std::size_t count) {
  using Unmanaged = Kokkos::MemoryTraits<Kokkos::Unmanaged>;
  Kokkos::deep_copy(exec, Kokkos::View<T*, Kokkos::HostSpace, Unmanaged>(destination, count),
                    Kokkos::View<const T*, typename Space::memory_space, Unmanaged>(source, count));
  wait_for(exec);
}

template <class Space, class T>
T read_back(const Space& exec, const T* source) {
  T value{};
  read_back(exec, source, &value, 1);
  return value;
}

}  // namespace lacuna::detail
