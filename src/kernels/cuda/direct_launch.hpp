#pragma once

#include "core/execution.hpp"
#include "core/fail.hpp"

#include <optional>

namespace lacuna::detail {

template <class Space, class Launch>
void launch_directly(const Space& /*exec*/, const char* operation, const Launch& /*launch*/) {
  fail<Error>(operation, "tensor-core kernels need a Kokkos::Cuda instance");
}

#if defined(KOKKOS_ENABLE_CUDA)
/// Kokkos allows a team too little shared memory, so tensor-core kernels go straight to the
/// instance's stream. `launch` takes that stream, and returns a cudaError_t. Kokkos Tools see a
/// region that is named after `operation` and `kind`.
template <class Launch>
void launch_directly(const Kokkos::Cuda& exec, const char* operation, const Launch& launch,
                     const char* kind = "tensor_cores") {
  std::optional<Region> region;
  if (Kokkos::Tools::profileLibraryLoaded())
    region.emplace(std::string("lacuna::") + operation + "::" + kind);
  cudaError_t status = use_device(exec.cuda_device());
  if (status == cudaSuccess) status = static_cast<cudaError_t>(launch(exec.cuda_stream()));
  if (status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    fail<Error>(operation, "a kernel failed to launch: ", cudaGetErrorString(status));
  }
}
#endif

}  // namespace lacuna::detail
