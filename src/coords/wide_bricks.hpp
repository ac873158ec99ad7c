#pragma once

#include "coords/bricks.hpp"

namespace lacuna::detail {

/// Bricks for larger kernels. One of up to 5 taps on an axis still lies within two bricks there.
struct WideBricks : Bricks {
  static bool suits(const TapRelation& relation) {
    bool fits = relation.is_plain && relation.taps() > 27;
    for (const AxisRelation& axis : relation.axes)
      fits = fits && axis.taps <= 5 && axis.dilation == 1;
    return fits;
  }

  [[nodiscard]] LACUNA_INLINE Block wide_block_of(std::int32_t row) const {
    return block_of(row, {relation.axes[0].taps, relation.axes[1].taps, relation.axes[2].taps});
  }

  LACUNA_INLINE void read(std::int32_t row, int first_tap, int taps,
                          std::int32_t (&values)[32]) const {
    const Block block = wide_block_of(row);
    Index3 tap = relation.split(first_tap);
    Part planes[4] = {};
    Part low = {};
    Part high = {};
    LACUNA_UNROLL
    for (int t = 0; t < 32; ++t, relation.step(tap)) {
      if (t >= taps) continue;
      if (t == 0 || tap[2] == 0) {
        if (t == 0 || tap[1] == 0) find_planes(block, tap[0], planes);
        low = part_of<4>(planes[0], planes[2], block.start[1] + tap[1]);
        high = part_of<4>(planes[1], planes[3], block.start[1] + tap[1]);
      }
      const Part cell = part_of<1>(low, high, block.start[2] + tap[2]);
      values[t] = cell.cells != 0 ? members[cell.first] : +not_found;
    }
  }

  /// See FoundRows.
  [[nodiscard]] LACUNA_INLINE std::uint32_t directions(std::int32_t row) const {
    const Block block = wide_block_of(row);
    const auto& axes = relation.axes;
    const std::uint32_t before = (1U << axes[2].taps / 2) - 1;
    const std::uint32_t after = before << (axes[2].taps + 1) / 2;
    const std::uint32_t middle = ((1U << axes[2].taps) - 1) & ~before & ~after;
    std::uint32_t bits = 0;
    for (int t0 = 0; t0 < axes[0].taps; ++t0) {
      Part planes[4];
      find_planes(block, t0, planes);
      for (int t1 = 0; t1 < axes[1].taps; ++t1) {
        const std::uint32_t line =
            (part_of<4>(planes[0], planes[2], block.start[1] + t1).cells |
             part_of<4>(planes[1], planes[3], block.start[1] + t1).cells << 4) >>
            block.start[2];
        const std::uint32_t sides = ((line & before) != 0 ? 1U : 0U) |
                                    ((line & middle) != 0 ? 2U : 0U) |
                                    ((line & after) != 0 ? 4U : 0U);
        bits |= sides << (9 * side_of(t0, axes[0].taps) + 3 * side_of(t1, axes[1].taps));
      }
    }
    return bits;
  }
};

}  // namespace lacuna::detail
