#include <lacuna/distributed/communicator.hpp>

#include "distributed/gpu_aware.hpp"

#include <Kokkos_Core.hpp>

namespace lacuna {

detail::GpuBackend detail::gpu_backend() {
#if defined(KOKKOS_ENABLE_CUDA)
  return GpuBackend::cuda;
#elif defined(KOKKOS_ENABLE_HIP)
  return GpuBackend::hip;
#else
  return GpuBackend::other;
#endif
}

int choose_device(const Communicator& world) {
  int devices = 0;
#if defined(KOKKOS_ENABLE_CUDA)
  static_cast<void>(cudaGetDeviceCount(&devices));
#elif defined(KOKKOS_ENABLE_HIP)
  static_cast<void>(hipGetDeviceCount(&devices));
#endif
  // With none to be found, Kokkos says why as it starts.
  return world.node_rank() % (devices > 0 ? devices : 1);
}

}  // namespace lacuna
