#pragma once

#include <lacuna/core/allocator.hpp>
#include <lacuna/core/memory.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lacuna::detail {

/// Where new blocks come from.
struct MemorySource {
  std::shared_ptr<Allocator> allocator;
  bool is_callers = false;  ///< from set_allocator()
  bool is_used_by_gpu = false;
};

/// Lends out blocks of one memory space, and keeps those that come back for the queue that used
/// them. It keeps none of a caller's allocator, which has a cache of its own, unless it is private.
class Pool {
  struct Block;
  struct State;
  struct GiveBack {
    void operator()(Block* block) const noexcept;
  };

 public:
  /// Owns a block until it is destroyed, which may be after the pool.
  struct Lease {
    void* data = nullptr;
    std::unique_ptr<Block, GiveBack> block;
  };

  struct Request {
    const char* purpose;
    double bytes;  ///< a product of extents, which may overflow an integer
    std::uintptr_t queue;
    void* stream;
    MemorySource (*source)();
  };

  /// A private pool frees nothing by itself while memory lasts, and must go before Kokkos does. It
  /// never makes a block while one that fits is idle, so equal passes make equal choices.
  explicit Pool(bool is_private = false);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// Throws OutOfMemory.
  Lease acquire(const Request& request);
  /// If `data` lies in another queue's block, that block's next user first waits for the device.
  void note_reader(const void* data, std::uintptr_t queue);

  MemoryUsage usage();
  void release_idle();
  /// From now until retire_blocks(), it also keeps the new blocks of a caller's allocator.
  void keep_callers_blocks();
  /// Frees the idle blocks, and the others as they come back.
  void retire_blocks();
  void set_limit(std::size_t bytes);
  /// Counts every block that it ever allocated.
  std::uint64_t blocks_made();

 private:
  std::shared_ptr<State> state_;
};

/// The device's shared pool, or that of the PoolScope.
template <class Device>
Pool& pool();

/// An uninitialised block from that pool. `purpose` names the operation if memory runs out.
template <class Device>
Pool::Lease lease(const Exec<Device>& exec, const char* purpose, double bytes);

/// While one of these lives, its thread takes the default device's memory from another pool.
class PoolScope {
 public:
  explicit PoolScope(Pool& own);
  ~PoolScope();
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;

 private:
  Pool* outer_;
};

bool has_pool_scope();

}  // namespace lacuna::detail
