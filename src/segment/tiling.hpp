#pragma once

#include "core/draw.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

/// Cutting a scan's voxels into tiles. A tile labels its *core*, and also reads the voxels around
/// that, as far as the network reaches. The cores fill all space.
namespace lacuna::segment {

using Cell = std::array<std::int32_t, 3>;

inline std::uint64_t hash_of(const Cell& cell) {
  const auto bits = [&cell](int axis) {
    return std::uint64_t{static_cast<std::uint32_t>(cell[axis])};
  };
  return detail::mix((bits(0) << 32 | bits(1)) + (bits(2) + 1) * 0x9e3779b97f4a7c15U);
}

inline std::int64_t floor_divide(std::int64_t value, std::int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

/// The cells from `low` to below `high`. By default it has all.
struct Box {
  static constexpr std::int64_t far = std::int64_t{1} << 60;

  std::array<std::int64_t, 3> low = {-far, -far, -far};
  std::array<std::int64_t, 3> high = {far, far, far};

  [[nodiscard]] bool contains(const Cell& cell) const {
    return cell[0] >= low[0] && cell[0] < high[0] && cell[1] >= low[1] && cell[1] < high[1] &&
           cell[2] >= low[2] && cell[2] < high[2];
  }
};

/// On one axis: a core whose faces are multiples of `alignment` needs so many voxels on each side.
struct AxisReach {
  std::int64_t alignment = 1;
  std::int64_t below = 0;
  std::int64_t above = 0;
};
using Reach = std::array<AxisReach, 3>;

/// A fair sample of distinct cells, of bounded size. It takes those whose hash is small, so it is
/// the same however often and in whichever order they come.
class CellSample {
 public:
  /// Whether add() could keep it. Any thread may ask.
  [[nodiscard]] bool wants(const Cell& cell) const {
    return hash_of(cell) <= UINT64_MAX >> halvings_.load(std::memory_order_relaxed);
  }
  void add(const std::vector<Cell>& cells);
  /// Call it after the last add().
  void settle();

  [[nodiscard]] const std::vector<Cell>& cells() const { return cells_; }
  /// For how many cells each one stands.
  [[nodiscard]] std::int64_t weight() const { return std::int64_t{1} << halvings_; }
  [[nodiscard]] std::int64_t estimate() const {
    return weight() * static_cast<std::int64_t>(cells_.size());
  }

 private:
  std::vector<Cell> cells_;
  std::atomic<int> halvings_ = 0;
};

/// A k-d tree, which cuts where the voxels are dense.
class Tiling {
 public:
  struct Tile {
    Box core;
    std::int64_t voxels;  ///< an estimate, with the overlap
    int rank = 0;         ///< which labels it
  };

  /// Without a reach there is one tile. Otherwise there is one for each rank or more, if the scan
  /// is wide enough.
  Tiling(const CellSample& voxels, const std::optional<Reach>& reach, std::int64_t tile_voxels,
         int ranks);

  [[nodiscard]] const std::vector<Tile>& tiles() const { return tiles_; }

  /// Calls `visit(tile)` for each tile that reads the cell.
  template <class Visit>
  void for_each_reader(const Cell& cell, const Visit& visit, int node = 0) const {
    while (nodes_[node].tile < 0) {
      const Node& own = nodes_[node];
      const bool is_lower = cell[own.axis] < own.cut + reach_[own.axis].above;
      const bool is_upper = cell[own.axis] >= own.cut - reach_[own.axis].below;
      if (is_lower && is_upper) for_each_reader(cell, visit, own.upper);
      node = is_lower ? node + 1 : own.upper;
    }
    visit(nodes_[node].tile);
  }

 private:
  /// Its lower child follows it.
  struct Node {
    int tile = -1;
    int axis = 0;
    std::int64_t cut = 0;
    int upper = 0;
  };

  [[nodiscard]] std::optional<Node> choose_cut(const Box& core, std::vector<Cell>& read,
                                               int least_tiles) const;
  void divide(const Box& core, std::vector<Cell> read, int least_tiles);
  void deal(int ranks);

  Reach reach_;
  std::int64_t weight_;
  std::int64_t tile_voxels_;
  std::vector<Node> nodes_;
  std::vector<Tile> tiles_;
};

}  // namespace lacuna::segment
