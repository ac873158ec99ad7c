#pragma once

#include <lacuna/core/device.hpp>

#include <cstddef>
#include <memory>

namespace lacuna {

/// A source of one device's memory, such as a framework's caching allocator. See set_allocator().
///
/// A `stream` is the `cudaStream_t` or `hipStream_t` of an instance, and null on a CPU. Any thread
/// may call both functions, and several may do so at once.
class Allocator {
 public:
  /// Every block must start at a multiple of this many bytes.
  static constexpr std::size_t alignment = 16;

  virtual ~Allocator() = default;

  /// Returns `bytes` bytes, which is never 0, for work that is queued on `stream` from now on. If
  /// it throws or returns null, the operation that needed the memory throws OutOfMemory.
  virtual void* allocate(std::size_t bytes, void* stream) = 0;

  /// Takes a block back, with the `bytes` and the `stream` that allocate() got. Work that is
  /// already queued on `stream` may still use the block, so only later work on that stream may have
  /// it at once. If a result outlives the stream that made it, `stream` no longer exists.
  virtual void deallocate(void* data, std::size_t bytes, void* stream) noexcept = 0;
};

/// From now on, the device's memory for results, sets, maps, parameters and engines comes from
/// `allocator`. Each block goes back as soon as its last user is gone, except that an engine keeps
/// its blocks until it grows or is destroyed. Null brings back the built-in pool.
///
/// It may be called at any time, also before Kokkos starts. Blocks that are in use stay valid, and
/// keep their own allocator alive until they have gone back to it. `Kokkos::finalize` resets it.
template <class Device = DefaultDevice>
void set_allocator(std::shared_ptr<Allocator> allocator);

}  // namespace lacuna
