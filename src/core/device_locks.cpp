#include "core/device_locks.hpp"

#include <Kokkos_Core.hpp>

#include <condition_variable>

namespace lacuna::detail {
namespace {

struct Holders {
  std::mutex mutex;
  std::condition_variable released;
  int fences = 0;
  bool is_capturing = false;
};

// Never destroyed: a program may free tensors after static objects have gone.
Holders& holders() {
  static auto* const instance = new Holders;
  return *instance;
}

thread_local bool this_thread_captures = false;

}  // namespace

FenceLock::FenceLock() {
  Holders& all = holders();
  std::unique_lock<std::mutex> lock(all.mutex);
  all.released.wait(lock, [&] { return !all.is_capturing || this_thread_captures; });
  ++all.fences;
}

FenceLock::~FenceLock() {
  Holders& all = holders();
  const std::lock_guard<std::mutex> lock(all.mutex);
  if (--all.fences == 0) all.released.notify_all();
}

CaptureLock::CaptureLock() {
  Holders& all = holders();
  std::unique_lock<std::mutex> lock(all.mutex);
  all.released.wait(lock, [&] { return !all.is_capturing && all.fences == 0; });
  all.is_capturing = this_thread_captures = true;
}

CaptureLock::~CaptureLock() {
  Holders& all = holders();
  const std::lock_guard<std::mutex> lock(all.mutex);
  all.is_capturing = this_thread_captures = false;
  all.released.notify_all();
}

void fence_device() {
  const FenceLock lock;
  Kokkos::fence();
}

std::unique_lock<std::mutex> lock_scratch() {
  static std::mutex mutex;
  return std::unique_lock<std::mutex>(mutex);
}

}  // namespace lacuna::detail
