#include "kernels/tile_choice.hpp"

#include <algorithm>

namespace lacuna::detail {

std::size_t choose_tile(const std::vector<Tile>& tiles, const ConvProblem& problem,
                        int processors) {
  // Loading a tile's rows and filters takes most of its time, and hides part of the multiplying;
  // more of it in a persistent tile. The busiest processor sets the time.
  const auto cost = [&](const Tile& tile) {
    const std::int64_t count = count_tiles(tile, problem);
    // Uneven tiles use about half the taps, but the one that uses all must still end.
    const double rounds = has_uneven_tiles(problem)
                              ? std::max(1.0, 0.5 * static_cast<double>(count) / processors)
                              : static_cast<double>(ceil_divide(count, processors));
    const int loading = tile.rows + tile.channels * (tile.has_packed_weights ? 9 : 16) / 16;
    const int multiplying = tile.rows * tile.channels / (tile.has_packed_weights ? 256 : 128);
    const int unused_channels = larger(tile.channels - problem.out_channels, 0);
    const int each = loading + multiplying / (tile.is_persistent ? 4 : 2) + unused_channels / 8;
    return rounds * each;
  };
  const auto is_cheaper = [&](const Tile& a, const Tile& b) {
    return can_use(a, problem) && (!can_use(b, problem) || cost(a) < cost(b));
  };
  return std::min_element(tiles.begin(), tiles.end(), is_cheaper) - tiles.begin();
}

}  // namespace lacuna::detail
