// AMX multiplies tiles of 16 lines of 16 words. A panel of weights already has that form, and the
// input rows are gathered into it. Tiles 0 to 3 hold the sums of 32 pairs by 32 channels, 4 and 5
// inputs, and 6 and 7 weights.

#include "kernels/simd/routines.hpp"

#include <immintrin.h>

namespace lacuna::detail {
namespace {

constexpr int side = 16;
constexpr int line_bytes = 64;
constexpr int pairs_at_once = 2 * side;
constexpr int most_steps = 8;
constexpr int most_vectors = 4;

struct alignas(64) TileShapes {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15] = {};
  std::uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t lines[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// The compiler does not know that loads and stores of tiles touch memory.
LACUNA_INLINE void order_memory() { asm volatile("" ::: "memory"); }

using Inputs = __m512i[most_steps][pairs_at_once];
using Products = __m512[most_vectors][pairs_at_once];

void gather(const PairList<std::int32_t>& pairs, int first, int depth, Inputs& inputs) {
  for (int r = 0; r < smaller(pairs_at_once, pairs.count - first); ++r) {
    const std::int32_t* const row = pairs.input + pairs.input_rows[first + r] * pairs.input_pitch;
    const std::int32_t* const later =
        pairs.input +
        pairs.input_rows[smaller(first + r + pairs_at_once, pairs.count - 1)] * pairs.input_pitch;
    for (int k = 0; k < depth; k += side) {
      inputs[k / side][r] = _mm512_maskz_loadu_epi32((1U << smaller(depth - k, side)) - 1, row + k);
      __builtin_prefetch(later + k);
    }
  }
}

/// `steps[i]` are 16 lines of weights.
void multiply_tiles(const Inputs& inputs, const std::int32_t* const* steps, int step_count,
                    int vectors, Products& products) {
  const std::int64_t pitch = std::int64_t{vectors} * line_bytes;
  order_memory();
  for (int v = 0; v < vectors; v += 2) {
    const bool has_two = v + 1 < vectors;
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (int step = 0; step < step_count; ++step) {
      const std::int32_t* const weights = steps[step] + std::int64_t{v} * side;
      _tile_loadd(4, inputs[step], line_bytes);
      _tile_loadd(6, weights, pitch);
      _tile_dpbf16ps(0, 4, 6);
      _tile_loadd(5, inputs[step] + side, line_bytes);
      _tile_dpbf16ps(1, 5, 6);
      if (!has_two) continue;
      _tile_loadd(7, weights + side, pitch);
      _tile_dpbf16ps(2, 4, 7);
      _tile_dpbf16ps(3, 5, 7);
    }
    _tile_stored(0, products[v], line_bytes);
    _tile_stored(1, products[v] + side, line_bytes);
    if (!has_two) continue;
    _tile_stored(2, products[v + 1], line_bytes);
    _tile_stored(3, products[v + 1] + side, line_bytes);
  }
  order_memory();
}

void add_products(const PairList<std::int32_t>& pairs, int first, int vectors,
                  const Products& products) {
  for (int r = 0; r < smaller(pairs_at_once, pairs.count - first); ++r) {
    auto* const sums =
        reinterpret_cast<__m512*>(pairs.sums + pairs.sum_rows[first + r] * pairs.sums_pitch);
    for (int v = 0; v < vectors; ++v) sums[v] += products[v][r];
  }
}

// Lines past the last pair hold anything, and their products are dropped. The vector units gather
// the next pairs and add the last ones while the tiles are multiplied.
void multiply(const PairList<std::int32_t>& listed, const std::int32_t* weights, int depth,
              int vectors) {
  const PairList<std::int32_t> pairs = listed;  // a copy, which stores to the sums cannot alias
  const int step_count = ceil_divide(depth, side);
  const std::int32_t* steps[most_steps];
  for (int step = 0; step < step_count; ++step)
    steps[step] = weights + std::int64_t{step} * side * vectors * side;
  __m512i last_lines[side * most_vectors];
  if (depth % side != 0) {
    const auto* const lines = reinterpret_cast<const __m512i*>(steps[step_count - 1]);
    for (int i = 0; i < side * vectors; ++i)
      last_lines[i] = i < depth % side * vectors ? lines[i] : _mm512_setzero_si512();
    steps[step_count - 1] = reinterpret_cast<const std::int32_t*>(last_lines);
  }

  static const TileShapes shapes;
  _tile_loadconfig(&shapes);
  Inputs inputs[2];
  Products products[2];
  gather(pairs, 0, depth, inputs[0]);
  int round = 0;
  for (int first = 0; first < pairs.count; first += pairs_at_once, ++round) {
    gather(pairs, first + pairs_at_once, depth, inputs[(round + 1) % 2]);
    multiply_tiles(inputs[round % 2], steps, step_count, vectors, products[round % 2]);
    if (round > 0) add_products(pairs, first - pairs_at_once, vectors, products[(round - 1) % 2]);
  }
  add_products(pairs, (round - 1) * pairs_at_once, vectors, products[(round - 1) % 2]);
  _tile_release();
}

}  // namespace

SimdRoutines<std::int32_t> bfloat16_amx_routines() {
  SimdRoutines<std::int32_t> routines = bfloat16_dot_routines();
  routines.multiply = multiply;
  return routines;
}

}  // namespace lacuna::detail
