#pragma once

#include "kernels/cuda/split_float.cuh"
#include "kernels/cuda/tile_io.cuh"

namespace lacuna::detail {

/// Adds one kind of terms for a warp's part of two chunks of a stage. `load_filters(words,
/// address)` gives what ptx::load_matrices() would find in whole weights.
template <class Product, class Terms, class Load>
__device__ __forceinline__ void add_step_terms(typename Product::Sums& sums, std::uint32_t stage,
                                               int chunk, Terms& terms, const Load& load_filters) {
  const int lane = threadIdx.x % 32;
  const std::uint32_t inputs =
      stage + Product::first_row(0) * stage_row_bytes + swizzled(lane % 16, chunk + lane / 16);
  const std::uint32_t filters = stage +
                                (Product::rows + Product::first_column()) * stage_row_bytes +
                                swizzled(lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
  std::uint32_t words[4];
  typename Terms::template Operand<4> a[Product::row_blocks];
#pragma unroll
  for (int m = 0; m < Product::row_blocks; ++m) {
    ptx::load_matrices(words, inputs + m * 16 * stage_row_bytes);
    terms.take(a[m], words);
  }
#pragma unroll
  for (int n = 0; n < Product::warp_channels; n += 8) {
    if (n % 16 == 0) load_filters(words, filters + n * stage_row_bytes);
    typename Terms::template Operand<2> b;
    terms.take(b, words + n % 16 / 4);
#pragma unroll
    for (int m = 0; m < Product::row_blocks; ++m) Terms::multiply(&sums[m][n / 2], a[m], b);
  }
}

}  // namespace lacuna::detail
