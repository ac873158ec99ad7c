#include "core/execution.hpp"
#include "core/fail.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
namespace lacuna::detail {

cudaError_t use_device(int device) {
  // A new thread is told of device 0 before it has a context there.
  thread_local bool has_chosen = false;
  int current = 0;
  if (has_chosen && cudaGetDevice(&current) == cudaSuccess && current == device) return cudaSuccess;
  has_chosen = true;
  return cudaSetDevice(device);
}

cudaError_t launch_chained(const void* kernel, const LaunchShape& shape, void** arguments,
                           cudaStream_t stream) {
  // Only code that was compiled for Hopper or later has the instruction that waits, and a graph can
  // record such a launch only from CUDA 12.3 on.
#if defined(LACUNA_HAS_CHAINED_LAUNCH) && CUDART_VERSION >= 12030

  cudaLaunchAttribute chained = {};
  chained.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  chained.val.programmaticStreamSerializationAllowed = shape.is_chained ? 1 : 0;
  const cudaLaunchConfig_t config{dim3(shape.blocks),
                                  dim3(shape.threads),
                                  static_cast<std::size_t>(shape.shared_bytes),
                                  stream,
                                  &chained,
                                  1};
  return cudaLaunchKernelExC(&config, kernel, arguments);
#else
  return cudaLaunchKernel(kernel, shape.blocks, shape.threads, arguments, shape.shared_bytes,
                          stream);
#endif
}

void launch_each_index(const Kokkos::Cuda& exec, const char* label, const void* kernel, int threads,
                       std::int64_t count, const void* body) {
  const bool has_tool = Kokkos::Tools::profileLibraryLoaded();
  std::uint64_t id = 0;
  if (has_tool)
    Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &id);
  void* arguments[] = {const_cast<void*>(body), &count};
  const auto blocks = static_cast<int>((count - 1) / threads + 1);
  cudaError_t status = use_device(exec.cuda_device());
  if (status == cudaSuccess)
    status = launch_chained(kernel, {blocks, threads}, arguments, exec.cuda_stream());
  if (has_tool) Kokkos::Tools::endParallelFor(id);
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  fail<Error>(label, "a kernel failed to launch: ", cudaGetErrorString(status));
}

}  // namespace lacuna::detail
#endif
