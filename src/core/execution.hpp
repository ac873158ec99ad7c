#pragma once

#include <lacuna/core/device.hpp>

#include "core/device_locks.hpp"
#include "core/host_threads.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
#include "core/chained_launch.cuh"
#endif

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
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

/// As an Allocator gets it.
template <class Space>
void* stream_of(const Space& /*exec*/) {
  return nullptr;
}

/// For the handle that names another stream in each thread. No stream's address is odd.
inline std::uintptr_t key_of_this_thread() {
  static std::atomic<std::uintptr_t> threads{0};
  thread_local const std::uintptr_t key = ++threads * 16 + 1;
  return key;
}

inline bool is_key_of_other_thread(std::uintptr_t key) {
  return key % 2 == 1 && key != key_of_this_thread();
}

#if defined(KOKKOS_ENABLE_CUDA)
inline std::uintptr_t queue_key(const Kokkos::Cuda& exec) {
  cudaStream_t stream = exec.cuda_stream();
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
  if (stream == nullptr) return key_of_this_thread();
#endif
  return stream == cudaStreamPerThread ? key_of_this_thread()
                                       : reinterpret_cast<std::uintptr_t>(stream);
}
inline void* stream_of(const Kokkos::Cuda& exec) { return exec.cuda_stream(); }
#elif defined(KOKKOS_ENABLE_HIP)
inline std::uintptr_t queue_key(const Kokkos::DefaultExecutionSpace& exec) {
#if defined(hipStreamPerThread)
  if (exec.hip_stream() == hipStreamPerThread) return key_of_this_thread();
#endif
  return reinterpret_cast<std::uintptr_t>(exec.hip_stream());
}
inline void* stream_of(const Kokkos::DefaultExecutionSpace& exec) { return exec.hip_stream(); }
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
  if constexpr (runs_on_host<Space>) {
    for_each_piece(exec, label, count, [&](Piece piece) {
      for (std::int64_t i = piece.first; i < piece.end; ++i) body(i);
    });
  } else if (count > 0) {
    Kokkos::parallel_for(label, range(exec, count), body);
  }
}

#if defined(KOKKOS_ENABLE_CUDA)
constexpr int each_index_threads = 128;

// Without this, a body that indexes its own members is first copied to each thread's stack.
#if CUDART_VERSION >= 11070 && !(defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700)
#define LACUNA_GRID_CONSTANT __grid_constant__
#else
#define LACUNA_GRID_CONSTANT
#endif

template <class Body, int threads>
__global__ void __launch_bounds__(threads)
    each_index_kernel(const LACUNA_GRID_CONSTANT Body body, std::int64_t count) {
  await_previous_kernel();
  const std::int64_t i = std::int64_t{blockIdx.x} * threads + threadIdx.x;
  if (i < count) body(i);
}

/// Kokkos Tools see it as a parallel_for.
void launch_each_index(const Kokkos::Cuda& exec, const char* label, const void* kernel, int threads,
                       std::int64_t count, const void* body);

/// Maps and norms are chains of kernels that take less time than Kokkos needs to launch them.
/// Adjacent indices from each multiple of 32 form a warp.
template <class Body, int threads = each_index_threads>
void for_each_index(const Kokkos::Cuda& exec, const char* label, std::int64_t count,
                    const Body& body) {
  if (count <= 0) return;
  launch_each_index(exec, label, reinterpret_cast<const void*>(each_index_kernel<Body, threads>),
                    threads, count, &body);
}
#endif

/// for_each_index() for a body of a few instructions. A GPU starts only about one block in a
/// nanosecond, so these are larger.
template <class Space, class Body>
void for_each_brief_index(const Space& exec, const char* label, std::int64_t count,
                          const Body& body) {
#if defined(KOKKOS_ENABLE_CUDA)
  if constexpr (!runs_on_host<Space>) {
    for_each_index<Body, 512>(exec, label, count, body);
  } else
#endif
  {
    for_each_index(exec, label, count, body);
  }
}

/// Copies between two memory spaces, in order on `exec`.
template <class To, class From, class Space>
void transfer_bytes(const Space& exec, const void* source, void* destination, std::int64_t bytes) {
  using Unmanaged = Kokkos::MemoryTraits<Kokkos::Unmanaged>;
  if constexpr (runs_on_host<Space>) {
    constexpr std::int64_t block = 1 << 16;
    for_each_piece(exec, "lacuna::transfer", (bytes + block - 1) / block, [&](Piece piece) {
      const std::int64_t first = piece.first * block;
      std::memcpy(static_cast<char*>(destination) + first, static_cast<const char*>(source) + first,
                  std::min(piece.end * block, bytes) - first);
    });
  } else if (bytes > 0) {
    Kokkos::deep_copy(
        exec, Kokkos::View<char*, To, Unmanaged>(static_cast<char*>(destination), bytes),
        Kokkos::View<const char*, From, Unmanaged>(static_cast<const char*>(source), bytes));
  }
}

/// Copies values from the memory of `exec` to the host, and waits for them.
template <class Space, class T>
void read_back(const Space& exec, const T* source, T* destination, std::size_t count) {
  transfer_bytes<Kokkos::HostSpace, typename Space::memory_space>(exec, source, destination,
                                                                  count * sizeof(T));
  wait_for(exec);
}

template <class Space, class T>
T read_back(const Space& exec, const T* source) {
  T value{};
  read_back(exec, source, &value, 1);
  return value;
}

}  // namespace lacuna::detail
