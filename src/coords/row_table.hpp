#pragma once

#include "coords/neighbors.hpp"

#include <cstdint>

namespace lacuna::detail {

/// The input rows of four adjacent taps.
using Quad = Pack<std::int32_t, 4>;

/// A kernel map in the order of the output rows, for layers whose features are smaller than a
/// table.
///
/// The rows of a *segment* often read rows that lie close together. Each entry is then one byte,
/// the distance from the lowest of them, and the layer reads a quarter as much.
struct RowTable {
  static constexpr int segment_rows = 32;
  /// Rows without neighbours fill the table up to a multiple of this.
  static constexpr int padding_rows = 4 * segment_rows;
  static constexpr std::int32_t absent_byte = 255;

  const Quad* quads = nullptr;               ///< [segment][quad][row of the segment]
  const std::uint32_t* distances = nullptr;  ///< the same, with a byte for each tap
  const Quad* bases = nullptr;               ///< [segment][quad]
  /// [row / padding_rows]: nonzero if a distance does not fit. Null in a table that has none.
  const std::int32_t* is_far = nullptr;
  std::int32_t first_row = 0;  ///< a multiple of `padding_rows`
  std::int32_t rows = 0;       ///< likewise
  std::int32_t quad_count = 0;

  /// Rows count from `first_row`, here and below.
  [[nodiscard]] LACUNA_INLINE bool has_distances(std::int32_t row) const {
    return is_far != nullptr && is_far[row / padding_rows] == 0;
  }

  [[nodiscard]] LACUNA_INLINE std::int64_t line(std::uint32_t row, int quad) const {
    return std::int64_t{row / segment_rows} * quad_count + quad;
  }

  [[nodiscard]] static LACUNA_INLINE std::int32_t add(std::int32_t base, std::int32_t distance) {
    return distance == absent_byte ? +not_found : base + distance;
  }

  [[nodiscard]] static LACUNA_INLINE Quad add(Quad bases, std::uint32_t distances) {
    LACUNA_UNROLL
    for (int t = 0; t < 4; ++t)
      bases.values[t] = add(bases.values[t], static_cast<std::int32_t>(distances >> 8 * t & 255U));
    return bases;
  }
};

}  // namespace lacuna::detail
