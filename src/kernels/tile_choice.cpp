#include "kernels/tile_choice.hpp"

#include <algorithm>

namespace lacuna::detail {

std::size_t choose_tile(const std::vector<Tile>& tiles, const ConvProblem& problem,
                        int processors) {
  // A tile pays to load its rows and its filters and to multiply them, and the busiest processor
  // sets the time.
  const auto cost = [&](const Tile& tile) {
    const std::int64_t count = std::int64_t{ceil_divide(problem.neighbors.rows.bound, tile.rows)} *
                               ceil_divide(problem.out_channels, tile.channels) * problem.groups;
    return ceil_divide(count, processors) *
           (tile.rows + tile.channels + tile.rows * tile.channels / 128);
  };
  const auto is_cheaper = [&](const Tile& a, const Tile& b) { return cost(a) < cost(b); };
  return std::min_element(tiles.begin(), tiles.end(), is_cheaper) - tiles.begin();
}

}  // namespace lacuna::detail
