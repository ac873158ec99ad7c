#pragma once

#include <lacuna/coords/lookup.hpp>

#include "coords/row_count.hpp"
#include "coords/tap_relation.hpp"

#include <cstdint>

namespace lacuna::detail {

/// Where a kernel gets its input rows: from a stored table, or by hash lookups if there is none.
///
/// Kernels work through *slots*. A slot stands for one output row; a stored table may order them
/// so that rows with the same taps are adjacent, and a tile can skip the taps that it lacks.
struct Neighbors {
  /// Slots that share a mask, and taps that share a mask word.
  static constexpr int group = 32;
  /// A table has at least this many empty slots after its last row, so tiles need no bounds check.
  static constexpr int overhang = 256;

  RowCount rows;
  std::int32_t taps = 0;

  const std::int32_t* table = nullptr;   ///< [tap][slot]: an input row, or not_found
  const std::int32_t* order = nullptr;   ///< [slot]: an output row; null if slots are rows
  const std::uint32_t* masks = nullptr;  ///< [tap / group][slot / group]: the taps in use
  std::int64_t pitch = 0;                ///< slots per tap, a multiple of `group`

  const Coordinate* output_cells = nullptr;
  HashIndex input_index;
  TapRelation relation;

  /// `slot` must be below `rows.get()`.
  [[nodiscard]] LACUNA_INLINE std::int32_t output_row(std::int32_t slot) const {
    return order != nullptr ? order[slot] : slot;
  }

  [[nodiscard]] LACUNA_INLINE std::int32_t look_up(std::int32_t row, int tap) const {
    const Coordinate output = output_cells[row];
    Coordinate input;
    return relation.input_cell(output, tap, input) ? input_index.find(input) : not_found;
  }

  /// `slot` must be below `rows.get()`.
  [[nodiscard]] LACUNA_INLINE std::int32_t input_row(std::int32_t slot, int tap) const {
    return table != nullptr ? table[tap * pitch + slot] : look_up(slot, tap);
  }

  /// Of taps `first_tap` to `first_tap + 31`, those that a tile of slots may use.
  [[nodiscard]] LACUNA_INLINE std::uint32_t tile_mask(std::int32_t first_slot, int slots,
                                                      int first_tap) const {
    if (table == nullptr) return ~0U >> (group - smaller(+group, taps - first_tap));
    const std::uint32_t* words = masks + first_tap / group * (pitch / group) + first_slot / group;
    std::uint32_t mask = 0;
    for (int i = 0; i < slots / group; ++i) mask |= words[i];
    return mask;
  }
};

}  // namespace lacuna::detail
