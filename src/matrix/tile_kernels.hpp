#pragma once

#include "core/execution.hpp"
#include "matrix/quads.hpp"

#include <lacuna/core/scalar.hpp>

#include <cmath>
#include <type_traits>

/// The kernels behind matrix/structured.hpp. Those that only move values see them as `Bits`, so
/// that scalars of one size share their code.
namespace lacuna::detail {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) <= 2,
                                  std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

/// A dense matrix that goes on with zeros.
template <class Value>
struct PaddedMatrix {
  const Value* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Value at(std::int64_t row, std::int64_t column) const {
    return row < rows && column < columns ? data[row * row_stride + column * column_stride]
                                          : Value{};
  }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int64_t tiles_down() const {
    return ceil_divide(rows, 4);
  }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int64_t tiles_across() const {
    return ceil_divide(columns, 4);
  }
  [[nodiscard]] PaddedMatrix transposed() const {
    return {data, columns, rows, column_stride, row_stride};
  }

  /// A bit for each value of a quad that is not zero of either sign.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION unsigned nonzeros(std::int64_t row,
                                                         std::int64_t quad) const {
    unsigned bits = 0;
    for (int c = 0; c < 4; ++c) {
      const Value value = at(row, 4 * quad + c);
      bits |= (static_cast<Value>(sizeof(Value) == 1 ? value : value << 1) != 0 ? 1U : 0U) << c;
    }
    return bits;
  }
};

template <class T>
struct ChooseTiles {
  static constexpr int pattern_count = 90;
  PaddedMatrix<T> dense;
  std::uint16_t* tiles;
  Kokkos::Array<std::uint16_t, pattern_count> patterns;

  // Summing what is dropped, and not what is kept, gives exactly 0 for a tile that is 2:4 already.
  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t tile) const {
    using Real = Accumulator<T>;
    // Far above any weight, yet a sum of eight stays finite, so infinities are counted.
    constexpr auto ceiling = static_cast<Real>(sizeof(Real) == 8 ? 0x1p1019 : 0x1p123);
    Real sizes[16];
    LACUNA_UNROLL
    for (int i = 0; i < 16; ++i) {
      const auto value = static_cast<Real>(dense.at(tile / dense.tiles_across() * 4 + i / 4,
                                                    tile % dense.tiles_across() * 4 + i % 4));
      const Real size = value < 0 ? -value : value;
      sizes[i] = size < ceiling ? size : ceiling;
    }
    Real least = 16 * ceiling;
    for (int p = 0; p < pattern_count; ++p) {
      const unsigned pattern = patterns[p];
      Real dropped = 0;
      LACUNA_UNROLL
      for (int i = 0; i < 16; ++i) dropped += (pattern >> i & 1) != 0 ? 0 : sizes[i];
      if (dropped >= least) continue;
      least = dropped;
      tiles[tile] = pattern;
    }
  }
};

/// The metadata of both packed forms.
struct EncodeTiles {
  const std::uint16_t* tiles;
  std::int64_t down;
  std::int64_t across;
  std::uint16_t* metadata;
  std::uint16_t* transposed;

  static KOKKOS_INLINE_FUNCTION unsigned codes_of(unsigned tile) {
    unsigned codes = 0;
    for (int r = 0; r < 4; ++r) codes |= code_of(tile >> 4 * r) << 4 * r;
    return codes;
  }
  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    metadata[i] = codes_of(tiles[i]);
    transposed[i % across * down + i / across] = codes_of(transpose_tile(tiles[i]));
  }
};

/// A thread packs a block of `down` by `across` tiles both ways. A block of several tiles lies
/// wholly inside a matrix of aligned rows, and moves in wide loads and stores.
template <class Bits, int down, int across>
struct PackBlocks {
  static constexpr bool is_whole = down * across > 1;
  /// Each of a patch's four warps takes 4 by 8 blocks, so that neither form is written in scraps.
  static constexpr int patch_down = 4;
  static constexpr int patch_across = 32;

  PaddedMatrix<Bits> dense;
  const std::uint16_t* tiles;
  Bits* packed;
  Bits* transposed;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int64_t patches_across() const {
    return ceil_divide(dense.tiles_across(), across * patch_across);
  }
  [[nodiscard]] std::int64_t threads() const {
    return ceil_divide(dense.tiles_down(), down * patch_down) * patches_across() * patch_down *
           patch_across;
  }

  static KOKKOS_FORCEINLINE_FUNCTION void keep_two(unsigned kept, Bits a, Bits b, Bits c, Bits d,
                                                   Bits* two) {
    two[0] = (kept & 1) != 0 ? a : ((kept & 2) != 0 ? b : c);
    two[1] = (kept & 8) != 0 ? d : ((kept & 4) != 0 ? c : b);
  }

  template <class Value, int count>
  static KOKKOS_FORCEINLINE_FUNCTION void store(Value* to, const Pack<Value, count>& values) {
    *reinterpret_cast<Pack<Value, count>*>(to) = values;
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t patch = i / (patch_down * patch_across);
    const auto own = static_cast<int>(i % (patch_down * patch_across));
    const std::int64_t top = (patch / patches_across() * patch_down + own % 32 / 8) * down;
    const std::int64_t left =
        (patch % patches_across() * patch_across + own / 32 * 8 + own % 8) * across;
    if (top < dense.tiles_down() && left < dense.tiles_across()) pack_block(top, left);
  }

  KOKKOS_FORCEINLINE_FUNCTION void pack_block(std::int64_t top, std::int64_t left) const {
    const std::int64_t width = dense.tiles_across();
    const std::int64_t height = dense.tiles_down();
    Pack<Bits, 4 * across> lines[4 * down];
    Pack<std::uint16_t, across> masks[down] = {};
    LACUNA_UNROLL
    for (int r = 0; r < 4 * down; ++r) {
      if (r % 4 == 0) {
        masks[r / 4] = *reinterpret_cast<const Pack<std::uint16_t, across>*>(
            tiles + (top + r / 4) * width + left);
      }
      if constexpr (is_whole) {
        lines[r] = *reinterpret_cast<const Pack<Bits, 4 * across>*>(
            dense.data + (4 * top + r) * dense.row_stride + 4 * left);
      } else {
        for (int c = 0; c < 4; ++c) lines[r].values[c] = dense.at(4 * top + r, 4 * left + c);
      }
    }

    LACUNA_UNROLL
    for (int r = 0; r < 4 * down; ++r) {
      Pack<Bits, 2 * across> kept;
      LACUNA_UNROLL
      for (int t = 0; t < across; ++t) {
        const Bits* const quad = lines[r].values + 4 * t;
        keep_two(masks[r / 4].values[t] >> r % 4 * 4, quad[0], quad[1], quad[2], quad[3],
                 kept.values + 2 * t);
      }
      if (is_whole || 4 * top + r < dense.rows)
        store(packed + 2 * ((4 * top + r) * width + left), kept);
    }
    LACUNA_UNROLL
    for (int c = 0; c < 4 * across; ++c) {
      Pack<Bits, 2 * down> kept;
      LACUNA_UNROLL
      for (int t = 0; t < down; ++t) {
        keep_two(transpose_tile(masks[t].values[c / 4]) >> c % 4 * 4, lines[4 * t].values[c],
                 lines[4 * t + 1].values[c], lines[4 * t + 2].values[c], lines[4 * t + 3].values[c],
                 kept.values + 2 * t);
      }
      if (is_whole || 4 * left + c < dense.columns)
        store(transposed + 2 * ((4 * left + c) * height + top), kept);
    }
  }
};

/// A thread packs the rows of one tile, which are 2:4 already.
template <class Bits>
struct PackNonzeros {
  PaddedMatrix<Bits> dense;
  Bits* values;
  std::uint16_t* metadata;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t tile) const {
    const std::int64_t quad = tile % dense.tiles_across();
    unsigned codes = 0;
    for (int r = 0; r < 4; ++r) {
      const std::int64_t row = tile / dense.tiles_across() * 4 + r;
      unsigned kept = dense.nonzeros(row, quad);
      while (count_bits(kept) < 2) kept |= kept + 1;
      const unsigned code = code_of(kept);
      codes |= code << 4 * r;
      if (row >= dense.rows) continue;
      Bits* const two = values + 2 * (row * dense.tiles_across() + quad);
      two[0] = dense.at(row, 4 * quad + code % 4);
      two[1] = dense.at(row, 4 * quad + code / 4);
    }
    metadata[tile] = codes;
  }
};

/// In these two a thread writes one quad.
template <class Bits>
struct MaskQuads {
  PaddedMatrix<Bits> dense;
  const std::uint16_t* tiles;
  Bits* output;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t row = i / dense.tiles_across();
    const std::int64_t quad = i - row * dense.tiles_across();
    const unsigned kept = tiles[row / 4 * dense.tiles_across() + quad] >> row % 4 * 4;
    for (int c = 0; c < 4 && 4 * quad + c < dense.columns; ++c) {
      output[row * dense.columns + 4 * quad + c] =
          (kept >> c & 1) != 0 ? dense.at(row, 4 * quad + c) : Bits{0};
    }
  }
};

template <class Bits>
struct UnpackQuads {
  PackedRows packed;
  std::int64_t columns;
  Bits* output;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t row = i / packed.quads;
    const std::int64_t quad = i - row * packed.quads;
    const unsigned code = packed.code(row, quad);
    const Bits* const two = static_cast<const Bits*>(packed.values) + 2 * i;
    for (unsigned c = 0; c < 4 && 4 * quad + c < columns; ++c) {
      output[row * columns + 4 * quad + c] =
          c == code % 4 ? two[0] : (c == code / 4 ? two[1] : Bits{0});
    }
  }
};

}  // namespace lacuna::detail
