#pragma once

#include <lacuna/coords/coordinate.hpp>
#include <lacuna/distributed/communicator.hpp>

#include "core/draw.hpp"

#include <array>
#include <cstdint>
#include <vector>

namespace lacuna::detail {

/// (batch, a0, a1, a2) of a cell's corner. The last cell's far corner does not fit in 32 bits.
using Corner = std::array<std::int64_t, 4>;

struct CornerHash {
  std::size_t operator()(const Corner& corner) const {
    std::uint64_t hash = 0;
    for (const std::int64_t index : corner) hash = draw(hash, index);
    return hash;
  }
};

/// A box that nothing finer overlaps, measured in cells of the finest level.
struct Leaf {
  Corner low;
  Index3 size;
  std::int32_t level;  ///< that has its value
  std::int32_t row;    ///< of that value, on this rank
};

/// Collective. The leaves that fill this rank's cells, in the order of the levels and their rows.
/// `ratios` is what check_hierarchy() gave.
std::vector<Leaf> find_leaves(const Communicator& ranks, const char* operation,
                              const std::vector<std::vector<Coordinate>>& levels,
                              const std::vector<Index3>& ratios);

}  // namespace lacuna::detail
