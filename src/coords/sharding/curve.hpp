#pragma once

#include <lacuna/core/inline.hpp>

#include "coords/sharding/boxes.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::detail {

/// The place of a point on a Hilbert curve through a cube of 2^levels a side, or the low bits of
/// that if `Key` is short. Its high bits are the place of the coarser cube that holds the point.
///
/// This is Skilling's method, from "Programming the Hilbert curve" (2004): undo each level's turns
/// and reflections, and read the interleaved bits as a Gray code.
template <class Key>
LACUNA_INLINE Key hilbert_place(std::uint32_t a0, std::uint32_t a1, std::uint32_t a2, int levels) {
  std::uint32_t at[3] = {a0, a1, a2};
  Key place = 0;
  std::uint32_t parity = 0;
  for (int level = levels - 1; level >= 0; --level) {
    const std::uint32_t finer = (1U << level) - 1;
    for (std::uint32_t& along : at) {
      const std::uint32_t bit = along >> level & 1;
      parity ^= bit;
      place = place << 1 | parity;
      const std::uint32_t swapped = bit != 0 ? 0 : (at[0] ^ along) & finer;
      at[0] ^= bit != 0 ? finer : swapped;
      along ^= swapped;
    }
  }
  return place;
}

/// The regions of all ranks, by sample, then along the curve, and then along any fourth axis.
struct RegionOrder {
  std::array<std::int64_t, 3> corner;  ///< the curve's first region
  int levels;
  std::int64_t total_cells;
  /// For each of this rank's regions: the cells of all ranks before it, and those in it.
  std::vector<Share> stretches;
};

/// Collective. Each box lies in a region of its own, 2^shift cells a side, and has so many cells.
RegionOrder order_regions(const Communicator& ranks, const char* operation,
                          const std::vector<Box>& boxes, const std::vector<std::int64_t>& cells,
                          int shift);

}  // namespace lacuna::detail
