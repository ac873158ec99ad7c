// Each device's allocator and shared pool.

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "core/pool.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include <mutex>
#include <utility>

namespace lacuna {
namespace detail {
namespace {

thread_local Pool* scoped_pool = nullptr;

/// Gathers and hash probes land on a new page almost every time.
void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  // Only advice: where it is refused, ordinary pages do.
  if (std::align(huge_page, huge_page, data, bytes) != nullptr) {
    madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

template <class Space>
class KokkosAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, void* /*stream*/) override {
    void* const data = Space().allocate("lacuna::pool", bytes);
    if (std::is_same_v<Space, Kokkos::HostSpace>) prefer_huge_pages(data, bytes);
    return data;
  }

  void deallocate(void* data, std::size_t bytes, void* /*stream*/) noexcept override {
    const FenceLock lock;  // Kokkos fences even before it frees host memory
    Space().deallocate("lacuna::pool", data, bytes);
  }
};

template <class Device>
class DeviceMemory {
 public:
  static DeviceMemory& get() {
    // Never destroyed: a program may finalize Kokkos after static objects have gone.
    static auto* const instance = new DeviceMemory;
    return *instance;
  }

  static MemorySource source() {
    DeviceMemory& memory = get();
    const std::lock_guard<std::mutex> lock(memory.mutex_);
    if (!memory.has_finalize_hook_) {
      Kokkos::push_finalize_hook([] { get().set_allocator(nullptr); });
      memory.has_finalize_hook_ = true;
    }
    const bool is_callers = memory.callers_ != nullptr;
    return {is_callers ? memory.callers_ : memory.built_in_, is_callers,
            !runs_on_host<Exec<Device>>};
  }

  void set_allocator(std::shared_ptr<Allocator> allocator) {
    std::unique_lock<std::mutex> lock(mutex_);
    callers_.swap(allocator);
    lock.unlock();
    pool_.retire_blocks();
  }

  Pool& shared_pool() { return pool_; }

 private:
  Pool pool_;
  std::mutex mutex_;
  std::shared_ptr<Allocator> built_in_ =
      std::make_shared<KokkosAllocator<typename Device::memory_space>>();
  std::shared_ptr<Allocator> callers_;
  bool has_finalize_hook_ = false;
};

}  // namespace

PoolScope::PoolScope(Pool& own) : outer_(std::exchange(scoped_pool, &own)) {}

PoolScope::~PoolScope() { scoped_pool = outer_; }

bool has_pool_scope() { return scoped_pool != nullptr; }

template <class Device>
Pool& pool() {
  if (std::is_same_v<Device, DefaultDevice> && scoped_pool != nullptr) return *scoped_pool;
  return DeviceMemory<Device>::get().shared_pool();
}

template <class Device>
Pool::Lease lease(const Exec<Device>& exec, const char* purpose, double bytes) {
  return pool<Device>().acquire(
      {purpose, bytes, queue_key(exec), stream_of(exec), DeviceMemory<Device>::source});
}

}  // namespace detail

template <class Device>
void set_allocator(std::shared_ptr<Allocator> allocator) {
  detail::DeviceMemory<Device>::get().set_allocator(std::move(allocator));
}

template <class Device>
MemoryUsage memory_usage() {
  return detail::pool<Device>().usage();
}

template <class Device>
void release_cached_memory() {
  detail::pool<Device>().release_idle();
}

template <class Device>
void set_memory_limit(std::size_t bytes) {
  detail::pool<Device>().set_limit(bytes);
}

#define INSTANTIATE_LEASE(Device) \
  template detail::Pool::Lease detail::lease<Device>(const Exec<Device>&, const char*, double);
#define INSTANTIATE(Device)                                        \
  INSTANTIATE_LEASE(Device)                                        \
  template detail::Pool& detail::pool<Device>();                   \
  template void set_allocator<Device>(std::shared_ptr<Allocator>); \
  template MemoryUsage memory_usage<Device>();                     \
  template void release_cached_memory<Device>();                   \
  template void set_memory_limit<Device>(std::size_t);
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_ON_GPU(INSTANTIATE_LEASE(detail::PinnedDevice))

}  // namespace lacuna
