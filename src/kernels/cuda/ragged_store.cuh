// Stores rows of 16-bit values that do not start on a chunk. One value at a time, that takes longer
// than multiplying them. So each thread takes some values from the thread before it, and stores
// the aligned chunk that they form with its own.

#pragma once

#include "kernels/conv_problem.hpp"

namespace lacuna::detail {

/// Each four threads of a warp hold the start of one row, in chunks: thread t has chunks t, t + 4
/// and so on, which `chunk_at(i)` gives. The row's first `count` values go to `row`.
template <int chunks, class ChunkAt>
__device__ __forceinline__ void store_ragged_row(std::uint16_t* row, int count,
                                                 const ChunkAt& chunk_at) {
  using Chunk = Pack<std::uint32_t, 4>;
  const int lane = threadIdx.x % 32;
  const int late = reinterpret_cast<std::uintptr_t>(row) % chunk_bytes / 2;
  count = smaller(count, 32 * chunks);
  Chunk previous = {};
#pragma unroll
  for (int i = 0; i <= chunks; ++i) {
    const Chunk own = i < chunks ? chunk_at(i) : Chunk{};
    std::uint32_t words[8];
#pragma unroll
    for (int w = 0; w < 4; ++w) {
      words[w] = __shfl_sync(~0U, lane % 4 == 3 ? previous.values[w] : own.values[w], lane + 3, 4);
      words[w + 4] = own.values[w];
    }
    previous = own;
    // Moves the values up by `late` places, which leaves the aligned chunk in the upper half.
#pragma unroll
    for (int w = 7; w >= 2; --w) words[w] = (late & 4) != 0 ? words[w - 2] : words[w];
#pragma unroll
    for (int w = 7; w >= 3; --w) words[w] = (late & 2) != 0 ? words[w - 1] : words[w];
    Chunk aligned;
#pragma unroll
    for (int w = 0; w < 4; ++w)
      aligned.values[w] = __funnelshift_l(words[w + 3], words[w + 4], late % 2 * 16);

    const int first = 32 * i + lane % 4 * 8 - late;
    if (first >= 0 && first + 8 <= count) {
      *reinterpret_cast<Chunk*>(row + first) = aligned;
    } else if (first < count) {
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        if (first + c >= 0 && first + c < count)
          row[first + c] = aligned.values[c / 2] >> c % 2 * 16;
      }
    }
  }
}

}  // namespace lacuna::detail
