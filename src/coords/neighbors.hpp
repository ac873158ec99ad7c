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
  static constexpr int overhang = 512;
  /// Slots that stay together in a schedule. The rows of every tile divide this.
  static constexpr int strip = 256;

  RowCount rows;
  std::int32_t taps = 0;

  const std::int32_t* table = nullptr;   ///< [tap][slot]: an input row, or not_found
  const std::int32_t* order = nullptr;   ///< [slot]: an output row; null if slots are rows
  const std::uint32_t* masks = nullptr;  ///< [tap / group][slot / group]: the taps in use
  std::int64_t pitch = 0;                ///< slots per tap, a multiple of `group`
  /// Null, or the order in which a kernel had best take the strips. See shift_of().
  const std::int32_t* schedule = nullptr;

  const Coordinate* output_cells = nullptr;
  HashIndex input_index;
  TapRelation relation;

  /// `slot` must be below `rows.get()`.
  [[nodiscard]] LACUNA_INLINE std::int32_t output_row(std::int32_t slot) const {
    return order != nullptr ? order[slot] : slot;
  }

  /// What to add to a slot to get the one that the schedule puts in its place.
  [[nodiscard]] LACUNA_INLINE std::int32_t shift_of(std::uint32_t slot) const {
    return schedule != nullptr ? schedule[slot / strip] : 0;
  }

  [[nodiscard]] LACUNA_INLINE std::int32_t look_up(std::int32_t row, int tap) const {
    const Coordinate output = output_cells[row];
    Coordinate input;
    return relation.input_cell(output, relation.split(tap), input) ? input_index.find(input)
                                                                   : not_found;
  }

  /// Looks up the first `wanted` taps from `first_tap`, as many as fit in `found`. They probe in
  /// step, so that a GPU thread waits for all their loads at once.
  template <int count>
  LACUNA_INLINE void look_up(std::int32_t row, int first_tap, int wanted,
                             std::int32_t (&found)[count]) const {
    const Coordinate output = output_cells[row];
    Coordinate cells[count];
    HashIndex::Probe probes[count];
    bool is_open[count];
    Index3 tap = relation.split(first_tap);
    LACUNA_UNROLL
    for (int i = 0; i < count; ++i, relation.step(tap)) {
      is_open[i] = relation.input_cell(output, tap, cells[i]) && i < wanted;
      probes[i] = input_index.first_probe(cells[i]);
      found[i] = not_found;
    }
    for (bool is_any_open = true; is_any_open;) {
      std::uint32_t entries[count];
      Coordinate stored[count];
      bool has_tag[count];
      LACUNA_UNROLL
      for (int i = 0; i < count; ++i) {
        entries[i] = is_open[i] ? input_index.slots[probes[i].slot] : +HashIndex::empty;
      }
      LACUNA_UNROLL
      for (int i = 0; i < count; ++i) {
        is_open[i] = entries[i] != HashIndex::empty;
        has_tag[i] = is_open[i] && (entries[i] & ~input_index.row_mask) == probes[i].tag;
        if (has_tag[i]) stored[i] = input_index.keys[entries[i] & input_index.row_mask];
      }
      is_any_open = false;
      LACUNA_UNROLL
      for (int i = 0; i < count; ++i) {
        if (has_tag[i] && stored[i] == cells[i]) {
          found[i] = static_cast<std::int32_t>(entries[i] & input_index.row_mask);
          is_open[i] = false;
        }
        probes[i].slot = (probes[i].slot + HashIndex::step) & input_index.slot_mask;
        is_any_open = is_any_open || is_open[i];
      }
    }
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
