#pragma once

#include <lacuna/core/device.hpp>

#include <cstddef>

/// Results and temporaries come from a pool, because freeing a View fences the device. They are
/// ordinary reference-counted Views: a block goes back to the pool when its last View is dropped.
/// It is reused only on the instance that made it, so a result that another instance reads must be
/// kept until that instance has finished with it.
namespace lacuna {

struct MemoryUsage {
  std::size_t live_bytes = 0;    ///< in use by tensors, sets, maps and Views of them
  std::size_t cached_bytes = 0;  ///< idle, kept for reuse
};

template <class Device = DefaultDevice>
MemoryUsage memory_usage();

/// Frees the idle blocks. Fences.
template <class Device = DefaultDevice>
void release_cached_memory();

/// Caps live plus cached bytes; an operation that needs more throws OutOfMemory. 0 lifts the cap.
template <class Device = DefaultDevice>
void set_memory_limit(std::size_t bytes);

}  // namespace lacuna
