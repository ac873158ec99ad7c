#pragma once

#include <mutex>

/// What threads that share a GPU must not do at the same time.
namespace lacuna::detail {

/// Held around whatever may fence the whole device, such as making or freeing a View. CUDA forbids
/// that while any stream is being captured, so this waits for another thread's CaptureLock. Many
/// threads may hold one, and a thread may hold several.
class FenceLock {
 public:
  FenceLock();
  ~FenceLock();
  FenceLock(const FenceLock&) = delete;
  FenceLock& operator=(const FenceLock&) = delete;
};

/// Held while capturing a graph, by a thread that holds no FenceLock.
class CaptureLock {
 public:
  CaptureLock();
  ~CaptureLock();
  CaptureLock(const CaptureLock&) = delete;
  CaptureLock& operator=(const CaptureLock&) = delete;
};

/// Waits for all instances.
void fence_device();

/// Held around Kokkos's reductions and scans, which share their instance's scratch memory.
std::unique_lock<std::mutex> lock_scratch();

}  // namespace lacuna::detail
