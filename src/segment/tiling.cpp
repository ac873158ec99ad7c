#include "segment/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lacuna::segment {
namespace {

/// Enough to tell the size of each tile within a few percent, up to a billion voxels.
constexpr std::size_t most_samples = 1 << 18;

std::int64_t rounded_down(std::int64_t value, std::int64_t step) {
  return floor_divide(value, step) * step;
}

}  // namespace

void CellSample::add(const std::vector<Cell>& cells) {
  cells_.insert(cells_.end(), cells.begin(), cells.end());
  if (cells_.size() > 2 * most_samples) settle();
}

void CellSample::settle() {
  std::sort(cells_.begin(), cells_.end());
  cells_.erase(std::unique(cells_.begin(), cells_.end()), cells_.end());
  for (;; ++halvings_) {
    const auto is_unwanted = [this](const Cell& cell) { return !wants(cell); };
    cells_.erase(std::remove_if(cells_.begin(), cells_.end(), is_unwanted), cells_.end());
    if (cells_.size() <= most_samples) return;
  }
}

Tiling::Tiling(const CellSample& voxels, const std::optional<Reach>& reach,
               std::int64_t tile_voxels, int ranks)
    : reach_(reach.value_or(Reach{})),
      weight_(voxels.weight()),
      tile_voxels_(reach ? tile_voxels : INT64_MAX) {
  divide({}, voxels.cells(), reach ? ranks : 1);
  deal(ranks);
}

std::optional<Tiling::Node> Tiling::choose_cut(const Box& core, std::vector<Cell>& read,
                                               int least_tiles) const {
  const std::int64_t voxels = weight_ * static_cast<std::int64_t>(read.size());
  if (read.empty() || (voxels <= tile_voxels_ && least_tiles <= 1)) return {};
  std::array<double, 3> widths = {};
  std::optional<Node> node;
  std::int64_t first_cut = 0;
  std::int64_t last_cut = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const auto [least, most] =
        std::minmax_element(read.begin(), read.end(),
                            [axis](const Cell& a, const Cell& b) { return a[axis] < b[axis]; });
    widths[axis] = 1.0 + (*most)[axis] - (*least)[axis];
    // Thinner cores would multiply the work, and save little memory.
    const auto [step, below, above] = reach_[axis];
    const std::int64_t thinnest = std::max<std::int64_t>((below + above) / 4, 1);
    const std::int64_t low = std::max<std::int64_t>((*least)[axis], core.low[axis]) + thinnest;
    const std::int64_t high = std::min(std::int64_t{(*most)[axis]} + 1, core.high[axis]) - thinnest;
    const std::int64_t first = rounded_down(low + step - 1, step);
    const std::int64_t last = rounded_down(high, step);
    if (first > last || (node && last - first <= last_cut - first_cut)) continue;
    node = Node{-1, axis};
    first_cut = first;
    last_cut = last;
  }
  if (!node) return {};

  // Halving would leave tiles of as little as half the size allowed, which overlap more. So this
  // counts how many full ones fit along the axis, if the voxels are spread like a terrain.
  const int axis = node->axis;
  const auto overlap = static_cast<double>(reach_[axis].below + reach_[axis].above);
  const double across = std::max(widths[(axis + 1) % 3], widths[(axis + 2) % 3]);
  const double area =
      widths[axis] * across * static_cast<double>(tile_voxels_) / static_cast<double>(voxels);
  const double length = area / std::min(std::sqrt(area), across) - overlap;
  const double fitting = std::ceil((widths[axis] - overlap) / std::max(length, 1.0));
  const double parts = std::clamp<double>(voxels > tile_voxels_ ? fitting : least_tiles, 2, 1024);
  const auto middle = read.begin() + static_cast<std::ptrdiff_t>(static_cast<double>(read.size()) *
                                                                 std::floor(parts / 2) / parts);
  std::nth_element(read.begin(), middle, read.end(),
                   [axis](const Cell& a, const Cell& b) { return a[axis] < b[axis]; });
  const std::int64_t step = reach_[axis].alignment;
  node->cut = std::clamp(rounded_down((*middle)[axis] + step / 2, step), first_cut, last_cut);
  return node;
}

void Tiling::divide(const Box& core, std::vector<Cell> read, int least_tiles) {
  const std::size_t index = nodes_.size();
  const std::optional<Node> node = choose_cut(core, read, least_tiles);
  nodes_.push_back(node.value_or(Node{static_cast<int>(tiles_.size())}));
  if (!node) return tiles_.push_back({core, weight_ * static_cast<std::int64_t>(read.size())});
  const int axis = node->axis;
  std::vector<Cell> lower_cells;
  std::vector<Cell> upper_cells;
  for (const Cell& cell : std::vector(std::move(read))) {
    if (cell[axis] < node->cut + reach_[axis].above) lower_cells.push_back(cell);
    if (cell[axis] >= node->cut - reach_[axis].below) upper_cells.push_back(cell);
  }
  Box lower = core;
  Box upper = core;
  lower.high[axis] = upper.low[axis] = node->cut;
  divide(lower, std::move(lower_cells), least_tiles / 2);
  nodes_[index].upper = static_cast<int>(nodes_.size());
  divide(upper, std::move(upper_cells), least_tiles - least_tiles / 2);
}

/// From the largest on, each goes to the rank that has the least so far.
void Tiling::deal(int ranks) {
  std::vector<std::size_t> order(tiles_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [this](std::size_t a, std::size_t b) {
    return tiles_[a].voxels > tiles_[b].voxels;
  });
  std::vector<std::int64_t> loads(ranks);
  for (const std::size_t tile : order) {
    const auto least = std::min_element(loads.begin(), loads.end());
    tiles_[tile].rank = static_cast<int>(least - loads.begin());
    *least += tiles_[tile].voxels;
  }
}

}  // namespace lacuna::segment
