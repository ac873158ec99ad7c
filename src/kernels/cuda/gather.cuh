// Loads for the kernels that gather rows straight into registers.

#pragma once

#include "coords/row_table.hpp"
#include "kernels/cuda/ptx.cuh"

namespace lacuna::detail {

/// Tells the compiler what it cannot see through ptx::offset_by().
template <class T>
__device__ __forceinline__ const T* as_global(const char* address) {
  __builtin_assume(__isGlobal(address));
  return reinterpret_cast<const T*>(address);
}

/// The run at `first` in another row, or zeros for `not_found`. The compiler's own arithmetic for
/// the address would take more instructions than all else in such a kernel.
template <class Run>
__device__ __forceinline__ Run gather_from_global(const Run* first, std::int32_t row,
                                                  std::uint32_t row_bytes) {
  const Run* const run = as_global<Run>(ptx::offset_by(first, row, row_bytes));
  return row != not_found ? *run : Run{};
}

__device__ __forceinline__ void prefetch_to_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// A warp asks for the distances and the bases of some segments all at once, so that it does not
/// wait for memory at each quad.
__device__ __forceinline__ void prefetch_segments(const RowTable& table, std::int32_t first_row,
                                                  int segments) {
  const int lane = threadIdx.x % RowTable::segment_rows;
  if (table.distances == nullptr || lane >= segments * table.quad_count) return;
  const std::int64_t line = table.line(first_row, lane);
  prefetch_to_l2(table.distances + line * RowTable::segment_rows);
  prefetch_to_l1(table.bases + line);
}

}  // namespace lacuna::detail
