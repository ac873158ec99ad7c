#pragma once

#include "kernels/conv_problem.hpp"

#include <cstddef>
#include <vector>

namespace lacuna::detail {

inline bool can_use(const Tile& tile, const ConvProblem& problem) {
  if (!tile.is_persistent) return true;
  // Two taps of 16 bytes share an instruction, which only the other dense tiles can arrange.
  const bool pairs_taps =
      !tile.has_packed_weights && problem.in_channels * size_of(problem.scalar) == 16;
  return problem.neighbors.table != nullptr && !pairs_taps;
}

/// Whether some tiles use far more taps than others, so that a schedule repays its launch.
inline bool has_uneven_tiles(const ConvProblem& problem) {
  return problem.neighbors.order != nullptr && problem.neighbors.taps > 8;
}

inline std::int64_t count_tiles(const Tile& tile, const ConvProblem& problem) {
  return std::int64_t{ceil_divide(problem.neighbors.rows.bound, tile.rows)} *
         ceil_divide(problem.out_channels, tile.channels) * problem.groups;
}

/// The index of the tile that should be fastest on a device of this many processors. No result
/// depends on the tile.
std::size_t choose_tile(const std::vector<Tile>& tiles, const ConvProblem& problem, int processors);

}  // namespace lacuna::detail
