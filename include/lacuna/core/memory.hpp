#pragma once

#include <lacuna/core/device.hpp>

#include <cstddef>

/// Results and temporaries come from a pool, because freeing a View fences the device. They are
/// ordinary reference-counted Views: a block goes back to the pool when its last View is dropped.
/// It is reused only on the instance that made it, and after the operations of other instances that
/// took it as a tensor. If another instance reads it as a bare View, as a kernel of your own does,
/// keep the View until that instance has finished. core/allocator.hpp replaces the pool.
namespace lacuna {

/// What a set or a Variable does with memory that its caller can still write to.
enum class Memory {
  copy,   ///< it copies what it will need later, so the caller may refill or free that memory
  share,  ///< it copies nothing; the caller promises to leave the memory as it is while it is in
          ///< use
};

struct MemoryUsage {
  std::size_t live_bytes = 0;    ///< in use by tensors, sets, maps and Views of them
  std::size_t cached_bytes = 0;  ///< idle, kept for reuse
};

template <class Device = DefaultDevice>
MemoryUsage memory_usage();

/// Frees the idle blocks, and fences. It cannot empty the cache of a caller's allocator.
template <class Device = DefaultDevice>
void release_cached_memory();

/// Caps live plus cached bytes; an operation that needs more throws OutOfMemory. 0 lifts the cap.
template <class Device = DefaultDevice>
void set_memory_limit(std::size_t bytes);

}  // namespace lacuna
