// AMX multiplies tiles of 16 lines of 16 words. A panel of weights already has that form, and the
// input rows are gathered into it. Tiles 0 to 3 hold the sums of 32 pairs by 32 channels, 4 and 5
// inputs, and 6 and 7 weights.

#include "kernels/simd/routines.hpp"

#include <immintrin.h>

#include <utility>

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

/// Multiplies a list of pairs in rounds. Between one round's tile instructions, the vector units
/// gather the next round's inputs and add the last one's products, so that both kinds of unit work.
/// Lines past the last pair hold anything, and their products are dropped.
template <int steps, int vectors>
class Rounds {
 public:
  static constexpr int lines = 2 * pairs_at_once;
  using Inputs = __m512i[lines][steps];
  using Products = __m512[lines][vectors];

  Rounds(const PairList<std::int32_t>& pairs, int depth, Inputs& inputs, Products& products)
      : pairs_(pairs),
        last_words_((1U << (depth - (steps - 1) * side)) - 1),
        inputs_(inputs),
        products_(products) {}

  /// `weights[i]` are 16 lines.
  LACUNA_INLINE void run(const std::int32_t* const* weights) {
    gather(0, pairs_at_once);
    int first = 0;
    for (; first < pairs_.count; first += pairs_at_once) run_round(first, weights);
    add(first - pairs_at_once, first);
  }

 private:
  static constexpr int input_pitch = steps * line_bytes;
  static constexpr int pitch = vectors * line_bytes;

  LACUNA_INLINE void gather(int first, int end) {
    for (int i = first; i < smaller(end, pairs_.count); ++i) {
      const std::int32_t* const row = pairs_.input + pairs_.input_rows[i] * pairs_.input_pitch;
      for (int k = 0; k < steps; ++k) {
        inputs_[i & (lines - 1)][k] =
            _mm512_maskz_loadu_epi32(k + 1 < steps ? 0xffff : last_words_, row + k * side);
      }
      const std::int32_t later = pairs_.input_rows[smaller(i + pairs_at_once, pairs_.count - 1)];
      for (int k = 0; k < steps; ++k)
        __builtin_prefetch(pairs_.input + later * pairs_.input_pitch + k * side);
    }
  }

  LACUNA_INLINE void add(int first, int end) {
    for (int i = larger(first, 0); i < smaller(end, pairs_.count); ++i) {
      auto* const sums =
          reinterpret_cast<__m512*>(pairs_.sums + pairs_.sum_rows[i] * pairs_.sums_pitch);
      for (int v = 0; v < vectors; ++v) sums[v] += products_[i & (lines - 1)][v];
    }
  }

  LACUNA_INLINE void run_round(int first, const std::int32_t* const* weights) {
    constexpr int turns = steps * ((vectors + 1) / 2);
    const int line = first & (lines - 1);
    order_memory();
#pragma GCC unroll 2
    for (int v = 0; v < vectors; v += 2) {
      const bool has_two = v + 1 < vectors;
      _tile_zero(0);
      _tile_zero(1);
      _tile_zero(2);
      _tile_zero(3);
#pragma GCC unroll 2
      for (int step = 0; step < steps; ++step) {
        _tile_loadd(4, &inputs_[line][step], input_pitch);
        _tile_loadd(6, weights[step] + v * side, pitch);
        _tile_dpbf16ps(0, 4, 6);
        _tile_loadd(5, &inputs_[line + side][step], input_pitch);
        _tile_dpbf16ps(1, 5, 6);
        if (has_two) {
          _tile_loadd(7, weights[step] + (v + 1) * side, pitch);
          _tile_dpbf16ps(2, 4, 7);
          _tile_dpbf16ps(3, 5, 7);
        }
        order_memory();
        const int turn = v / 2 * steps + step;
        const int from = first + turn * pairs_at_once / turns;
        const int to = first + (turn + 1) * pairs_at_once / turns;
        gather(from + pairs_at_once, to + pairs_at_once);
        add(from - pairs_at_once, to - pairs_at_once);
        order_memory();
      }
      _tile_stored(0, &products_[line][v], pitch);
      _tile_stored(1, &products_[line + side][v], pitch);
      if (!has_two) continue;
      _tile_stored(2, &products_[line][v + 1], pitch);
      _tile_stored(3, &products_[line + side][v + 1], pitch);
    }
    order_memory();
  }

  PairList<std::int32_t> pairs_;  ///< a copy, which stores to the sums cannot alias
  __mmask16 last_words_;
  Inputs& inputs_;
  Products& products_;
};

template <int steps, int vectors>
void multiply_fixed(const PairList<std::int32_t>& pairs, const std::int32_t* weights, int depth) {
  const std::int32_t* parts[steps];
  for (int step = 0; step < steps; ++step)
    parts[step] = weights + std::int64_t{step} * side * vectors * side;
  __m512i last_lines[side * vectors];
  if (depth % side != 0) {
    const auto* const lines = reinterpret_cast<const __m512i*>(parts[steps - 1]);
    for (int i = 0; i < side * vectors; ++i)
      last_lines[i] = i < depth % side * vectors ? lines[i] : _mm512_setzero_si512();
    parts[steps - 1] = reinterpret_cast<const std::int32_t*>(last_lines);
  }

  static const TileShapes shapes;
  _tile_loadconfig(&shapes);
  typename Rounds<steps, vectors>::Inputs inputs;
  typename Rounds<steps, vectors>::Products products;
  Rounds<steps, vectors>(pairs, depth, inputs, products).run(parts);
  _tile_release();
}

template <int... shapes>
void multiply_any(const PairList<std::int32_t>& pairs, const std::int32_t* weights, int depth,
                  int vectors, std::integer_sequence<int, shapes...> /*all*/) {
  static constexpr decltype(&multiply_fixed<1, 1>) table[] = {
      multiply_fixed<shapes / most_vectors + 1, shapes % most_vectors + 1>...};
  table[(depth - 1) / side * most_vectors + vectors - 1](pairs, weights, depth);
}

void multiply(const PairList<std::int32_t>& pairs, const std::int32_t* weights, int depth,
              int vectors) {
  multiply_any(pairs, weights, depth, vectors,
               std::make_integer_sequence<int, most_steps * most_vectors>());
}

}  // namespace

SimdRoutines<std::int32_t> bfloat16_amx_routines() {
  SimdRoutines<std::int32_t> routines = bfloat16_dot_routines();
  routines.multiply = multiply;
  return routines;
}

}  // namespace lacuna::detail
