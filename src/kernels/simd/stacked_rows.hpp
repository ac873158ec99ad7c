// A row of 4 floats would leave most of a wide vector idle. So each 16 bytes of a vector, a *cell*,
// serve another row here. Every sum still runs in order of taps and then channels.

#pragma once

#include "kernels/simd/routines.hpp"

#include <cstring>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace lacuna::detail {

/// `Isa` is as for RoutinesFor. Only x86 has vectors of several cells.
template <class Sum, class Isa>
class StackedRows;

#if defined(__AVX2__)
/// The instructions for vectors of this many bytes.
template <class Isa, int bytes>
struct VectorCells;

template <class Isa>
struct VectorCells<Isa, 32> {
  template <class Cell>
  static LACUNA_INLINE __m256 join(const Cell& cell) {
    return _mm256_set_m128(cell(1), cell(0));
  }
  static LACUNA_INLINE __m256 repeat(__m128 cell) { return _mm256_set_m128(cell, cell); }
  template <int words, class Vec>
  static LACUNA_INLINE Vec permute(Vec vector) {
    return reinterpret_cast<Vec>(_mm256_permute_ps(reinterpret_cast<__m256>(vector), words));
  }
};

#if defined(__AVX512F__)
// GCC 12 wrongly warns of an uninitialised value in the forms that have no mask.
template <class Isa>
struct VectorCells<Isa, 64> {
  template <class Cell>
  static LACUNA_INLINE __m512 join(const Cell& cell) {
    __m512 all = _mm512_maskz_broadcast_f32x4(0x000f, cell(0));
    all = _mm512_mask_broadcast_f32x4(all, 0x00f0, cell(1));
    all = _mm512_mask_broadcast_f32x4(all, 0x0f00, cell(2));
    return _mm512_mask_broadcast_f32x4(all, 0xf000, cell(3));
  }
  static LACUNA_INLINE __m512 repeat(__m128 cell) {
    return _mm512_maskz_broadcast_f32x4(0xffff, cell);
  }
  template <int words, class Vec>
  static LACUNA_INLINE Vec permute(Vec vector) {
    return reinterpret_cast<Vec>(
        _mm512_maskz_permute_ps(0xffff, reinterpret_cast<__m512>(vector), words));
  }
};
#endif

template <class Sum, class Isa>
class StackedRows {
 public:
  /// As NarrowRoutinesFor::add_taps(), but between passes the sums lie as they do in registers.
  template <int width, int fixed_depth>
  static void add_taps(const RowBlock<Sum>& given, int first_tap, int taps) {
    constexpr int columns = width / cell_values;
    constexpr int rows = stacks * cells;
    static_assert(RowBlock<Sum>::row_multiple % rows == 0);
    const RowBlock<Sum> block = given;  // a copy, which stores to the sums cannot alias
    const std::int64_t depth = fixed_depth != 0 ? fixed_depth : block.in_channels;
    for (std::int64_t first = 0; first < block.rows; first += rows) {
      auto* const kept = reinterpret_cast<Vec*>(block.sums + first * width);
      Vec tile[stacks * columns];
#pragma GCC unroll 8
      for (int i = 0; i < stacks * columns; ++i) tile[i] = first_tap == 0 ? Vec{} : kept[i];
      const std::int32_t* sources = block.table + first_tap * block.pitch + first;
      const Sum* weights = block.weights + first_tap * depth * width;
      for (int tap = 0; tap < taps; ++tap, sources += block.pitch, weights += depth * width) {
        block.template prefetch<rows>(sources, depth);
        for (std::int64_t k = 0; k < depth; k += cell_values) {
          Vec inputs[stacks];
#pragma GCC unroll 4
          for (int s = 0; s < stacks; ++s)
            inputs[s] = gather(block.input + k, sources + s * cells, depth);
          multiply<columns, 0>(inputs, weights + k * width, depth - k, tile);
        }
      }
      if (first_tap + taps == block.taps && (columns > 1 || block.out_channels < width)) {
        unstack<columns>(tile, block.sums + first * block.out_channels, block.out_channels);
      } else {
#pragma GCC unroll 8
        for (int i = 0; i < stacks * columns; ++i) kept[i] = tile[i];
      }
    }
  }

 private:
  static constexpr int cells = Isa::vector_bytes / 16;
  static constexpr int cell_values = 16 / sizeof(Sum);
  /// Vectors of rows in a register tile.
  static constexpr int stacks = 4;
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Sum Vec __attribute__((vector_size(Isa::vector_bytes), may_alias));

  using Cells = VectorCells<Isa, Isa::vector_bytes>;

  static LACUNA_INLINE __m128 load_cell(const Sum* values) {
    return _mm_loadu_ps(reinterpret_cast<const float*>(values));
  }

  /// A cell from each of the listed rows.
  static LACUNA_INLINE Vec gather(const Sum* input, const std::int32_t* rows, std::int64_t pitch) {
    return reinterpret_cast<Vec>(
        Cells::join([=](int i) { return load_cell(input + rows[i] * pitch); }));
  }

  /// Each cell filled with its own value number `k`.
  template <int k>
  static LACUNA_INLINE Vec spread(Vec vector) {
    constexpr int words = sizeof(Sum) == 4 ? 0x55 * k : 0x44 + 0xaa * k;
    return Cells::template permute<words>(vector);
  }

  /// Adds the products of the values in each cell from `k` on, but only of its first `count`.
  template <int columns, int k>
  static LACUNA_INLINE void multiply(const Vec (&inputs)[stacks], const Sum* weights,
                                     std::int64_t count, Vec (&tile)[stacks * columns]) {
#pragma GCC unroll 8
    for (int i = 0; i < stacks * columns; ++i) {
      tile[i] += spread<k>(inputs[i / columns]) *
                 reinterpret_cast<Vec>(
                     Cells::repeat(load_cell(weights + (k * columns + i % columns) * cell_values)));
    }
    if constexpr (k + 1 < cell_values) {
      if (k + 1 < count) multiply<columns, k + 1>(inputs, weights, count, tile);
    }
  }

  /// In order of rows, since each may overwrite the start of the next.
  template <int columns>
  static LACUNA_INLINE void unstack(const Vec (&tile)[stacks * columns], Sum* sums,
                                    std::int64_t pitch) {
    Vec copy[stacks * columns];
#pragma GCC unroll 8
    for (int i = 0; i < stacks * columns; ++i) copy[i] = tile[i];
    for (int row = 0; row < stacks * cells; ++row) {
      for (int c = 0; c < columns; ++c) {
        const auto* const from = reinterpret_cast<const Sum*>(copy + row / cells * columns + c);
        std::memcpy(sums + row * pitch + c * cell_values, from + row % cells * cell_values, 16);
      }
    }
  }
};
#endif

}  // namespace lacuna::detail
