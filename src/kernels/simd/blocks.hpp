#pragma once

#include "core/buffer.hpp"
#include "kernels/simd/routines.hpp"

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <thread>

/// What the forward and the gradient kernel share: both walk through blocks of output rows.
namespace lacuna::detail {

constexpr int most_block_rows = 512;
constexpr int cache_line = 64;

using BlockRows = std::array<std::int32_t, most_block_rows>;

/// 0, 1, 2 and so on.
inline const std::int32_t* adjacent_rows() {
  static const BlockRows rows = [] {
    BlockRows counted{};
    std::iota(counted.begin(), counted.end(), 0);
    return counted;
  }();
  return rows.data();
}

/// KernelPlan::between_blocks, for workers to call. MPI may be used by one thread only.
class BetweenBlocks {
 public:
  explicit BetweenBlocks(const std::function<void()>& action) : action_(action) {}
  void operator()() const {
    if (action_ && std::this_thread::get_id() == caller_) action_();
  }

 private:
  const std::function<void()>& action_;
  std::thread::id caller_ = std::this_thread::get_id();
};

/// Starts on a cache line.
template <class Sum>
Buffer<Sum> allocate_lines(const Exec<HostDevice>& exec, const char* purpose, std::int64_t count) {
  auto buffer = allocate_buffer<Sum, HostDevice>(exec, purpose, count + cache_line / sizeof(Sum));
  buffer.data += -reinterpret_cast<std::uintptr_t>(buffer.data) % cache_line / sizeof(Sum);
  return buffer;
}

/// Lists one tap's input rows in a block, and their places in it. Returns their number.
template <class T>
int list_block_pairs(const SimdRoutines<T>& routines, const Neighbors& neighbors,
                     std::int32_t first_slot, int slots, int tap, std::int32_t* input_rows,
                     std::int32_t* places) {
  std::int32_t found[most_block_rows];
  const std::int32_t* sources = found;
  if (neighbors.table != nullptr) {
    sources = neighbors.table + tap * neighbors.pitch + first_slot;
    // The next tap's part of the table lies far away.
    for (int i = 0; tap + 1 < neighbors.taps && i < slots; i += cache_line / 4)
      __builtin_prefetch(sources + neighbors.pitch + i);
  } else {
    for (int i = 0; i < slots; ++i) found[i] = neighbors.look_up(first_slot + i, tap);
  }
  return routines.list(sources, slots, input_rows, places);
}

}  // namespace lacuna::detail
