#pragma once

#include <lacuna/distributed/communicator.hpp>

#include "coords/sharding/cell_masks.hpp"

namespace lacuna::detail {

/// Collective. Orders the cells of all ranks by sample, and then along a Hilbert curve through
/// their bricks, and returns this rank's even share of them, in that order. The bricks of a
/// 4D set that differ only on the fourth axis follow each other.
std::vector<Coordinate> share_along_curve(const Communicator& ranks, const char* operation,
                                          const std::vector<BrickCells>& own, const Fold& fold);

}  // namespace lacuna::detail
