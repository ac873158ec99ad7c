#pragma once

#include "core/execution.hpp"
#include "core/fail.hpp"

#include <memory>

#if defined(KOKKOS_ENABLE_CUDA)
namespace lacuna::detail {

/// Throws Error unless `status` is success.
inline void check_cuda(const char* operation, const char* action, cudaError_t status) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  fail<Error>(operation, "cannot ", action, ": ", cudaGetErrorString(status));
}

template <auto destroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle* handle) const {
    static_cast<void>(destroy(handle));
  }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

/// All the work that a stream had been given at some time. If CUDA refuses to record it, or to make
/// a stream wait for it, the host waits instead.
class CudaEvent {
 public:
  CudaEvent(const char* operation, int device) {
    check_cuda(operation, "choose the device", use_device(device));
    cudaEvent_t event = nullptr;
    check_cuda(operation, "make an event",
               cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    event_.reset(event);
  }

  void record(cudaStream_t stream) noexcept {
    if (cudaEventRecord(event_.get(), stream) != cudaSuccess)
      static_cast<void>(cudaStreamSynchronize(stream));
  }
  /// What `stream` is given from now on follows that work.
  void hold_up(cudaStream_t stream) const noexcept {
    if (cudaStreamWaitEvent(stream, event_.get(), 0) != cudaSuccess) static_cast<void>(wait());
  }
  /// False if the device has a fault.
  [[nodiscard]] bool wait() const noexcept {
    return cudaEventSynchronize(event_.get()) == cudaSuccess;
  }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

}  // namespace lacuna::detail
#endif
