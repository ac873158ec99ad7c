#pragma once

#include "kernels/conv_problem.hpp"

#include <cstddef>
#include <vector>

namespace lacuna::detail {

inline bool can_use(const Tile& tile, const ConvProblem& problem) {
  return !tile.is_persistent || problem.neighbors.table != nullptr;
}

/// The index of the tile that should be fastest on a device of this many processors. No result
/// depends on the tile.
std::size_t choose_tile(const std::vector<Tile>& tiles, const ConvProblem& problem, int processors);

}  // namespace lacuna::detail
