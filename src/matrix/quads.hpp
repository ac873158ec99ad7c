#pragma once

#include "core/arithmetic.hpp"

#include <cstdint>

/// The bit arithmetic of 2:4 tiles. A *code* is the four bits that name the two kept places of a
/// quad, the lower place first. That is also how tensor cores want them.
namespace lacuna::detail {

constexpr unsigned first_two_places = 0b0100;

/// `kept` has a bit for each place, of which two are set.
LACUNA_INLINE unsigned code_of(unsigned kept) {
  const unsigned first = (kept & 1) != 0 ? 0 : ((kept & 2) != 0 ? 1 : 2);
  const unsigned second = (kept & 8) != 0 ? 3 : ((kept & 4) != 0 ? 2 : 1);
  return first | second << 2;
}

LACUNA_INLINE constexpr unsigned transpose_tile(unsigned tile) {
  unsigned swapped = (tile ^ tile >> 3) & 0x0a0a;
  tile ^= swapped ^ swapped << 3;
  swapped = (tile ^ tile >> 6) & 0x00cc;
  return tile ^ swapped ^ swapped << 6;
}

LACUNA_INLINE constexpr bool has_two_in_each_row(unsigned tile) {
  const unsigned pairs = (tile & 0x5555) + (tile >> 1 & 0x5555);
  return (pairs & 0x3333) + (pairs >> 2 & 0x3333) == 0x2222;
}

LACUNA_INLINE constexpr bool is_full_pattern(unsigned tile) {
  return tile <= 0xffff && has_two_in_each_row(tile) && has_two_in_each_row(transpose_tile(tile));
}

/// A PackedMatrix of any scalar type.
struct PackedRows {
  const void* values = nullptr;
  const std::uint16_t* metadata = nullptr;
  std::int64_t quads = 0;  ///< in each row

  [[nodiscard]] LACUNA_INLINE unsigned code(std::int64_t row, std::int64_t quad) const {
    return metadata[row / 4 * quads + quad] >> row % 4 * 4 & 15U;
  }
};

template <class Packed>
PackedRows packed_rows(const Packed& matrix) {
  return {matrix.values.data(), matrix.metadata.data(), ceil_divide(matrix.columns, 4)};
}

}  // namespace lacuna::detail
