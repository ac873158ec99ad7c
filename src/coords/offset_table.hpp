#pragma once

#include "coords/neighbors.hpp"

#include <cstdint>
#include <memory>

namespace lacuna::detail {

/// A kernel map for a CPU's layers of one channel, whose time goes on reading the map. It is half
/// the size of a table, and is read from front to back.
///
/// Its entries refer to a *spaced* copy of the input, which has a zero before each stretch of rows.
/// Each is an offset from one of those zeros, so a missing neighbour is 0, and needs no test.
struct OffsetTable {
  static constexpr int tile_rows = 8;
  static constexpr int block_rows = 1024;
  static constexpr int stretch_rows = 4096;
  /// The first base of a block whose rows read too far apart. It has no offsets.
  static constexpr std::uint32_t far = ~0U;

  const std::uint16_t* offsets = nullptr;  ///< [tile][tap][row of the tile]
  const std::uint32_t* bases = nullptr;    ///< [block][tap]: the place of a zero
  bool has_far_blocks = false;

  /// In the spaced copy.
  static constexpr std::uint32_t place_of(std::uint32_t row) {
    return row + row / stretch_rows + 1;
  }
};

/// `stored` is in host memory, and its slots are its rows. The result has no offsets if most blocks
/// would be far, as they are for shuffled rows.
std::shared_ptr<const OffsetTable> make_offset_table(const Neighbors& stored);

}  // namespace lacuna::detail
