// From Hopper on, a kernel's blocks may take their places while the kernel before it in the stream
// still runs, which hides most of the gap between short kernels.

#pragma once

#include <cuda_runtime_api.h>

namespace lacuna::detail {

/// Every thread of a chained kernel calls this before it touches global memory or returns.
__device__ __forceinline__ void await_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

struct LaunchShape {
  int blocks;
  int threads;
  int shared_bytes = 0;
  bool is_chained = true;
};

/// cudaSetDevice(), unless this thread has chosen that device already. Asking is much quicker.
cudaError_t use_device(int device);

/// Launches on the current device. `arguments` point to the kernel's, in order.
cudaError_t launch_chained(const void* kernel, const LaunchShape& shape, void** arguments,
                           cudaStream_t stream);

}  // namespace lacuna::detail
