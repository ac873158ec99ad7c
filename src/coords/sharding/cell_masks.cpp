#include "coords/sharding/cell_masks.hpp"

#include <algorithm>
#include <tuple>

namespace lacuna::detail {
namespace {

/// Moves every cell along one axis, to each place that `follow(position, step, to)` accepts. The
/// cells of a brick that share a position move as one layer of bits.
template <class Follow>
CellMasks move_along(const CellMasks& from, int axis, int steps, const Follow& follow) {
  constexpr std::uint64_t first_layers[] = {0xffff, 0x000f000f000f000f, 0x1111111111111111};
  const int layer_shift = 16 >> 2 * axis;
  CellMasks moved;
  for (const BrickCells& source : from.bricks()) {
    BrickCells open{source.brick};
    for (int layer = 0; layer < 4; ++layer) {
      const std::uint64_t cells = source.cells >> layer * layer_shift & first_layers[axis];
      for (int step = 0; step < steps && cells != 0; ++step) {
        std::int64_t to = 0;
        if (!follow(source.brick.position[axis] * 4 + layer, step, to) || !fits_int32(to)) continue;
        if (to >> 2 != open.brick.position[axis]) {
          if (open.cells != 0) moved.add(open.brick, open.cells);
          open.cells = 0;
          open.brick.position[axis] = static_cast<std::int32_t>(to >> 2);
        }
        open.cells |= cells << (to & 3) * layer_shift;
      }
    }
    if (open.cells != 0) moved.add(open.brick, open.cells);
  }
  return moved;
}

CellMasks follow_taps(const CellMasks& from, const TapRelation& relation,
                      const FourthRelation& fourth, bool to_fine) {
  CellMasks reached;
  for (int axis = 0; axis < 3; ++axis) {
    const AxisRelation& along = relation.axes[axis];
    reached = move_along(axis == 0 ? from : reached, axis, along.taps,
                         [&](std::int32_t position, int tap, std::int64_t& to) {
                           return along.follow(to_fine, position, tap, to);
                         });
  }
  if (!fourth.steps) return reached;
  // A brick is one cell thick on the fourth axis, so it moves whole.
  CellMasks stepped;
  for (const BrickCells& source : reached.bricks()) {
    for (int tap = 0; tap < fourth.along.taps; ++tap) {
      Coordinate brick = source.brick;
      if (fourth.follow(to_fine, source.brick.batch, tap, brick.batch))
        stepped.add(brick, source.cells);
    }
  }
  return stepped;
}

}  // namespace

std::vector<Coordinate> list_cells(const std::vector<BrickCells>& bricks) {
  std::vector<Coordinate> cells;
  for (const BrickCells& entry : bricks) {
    const Index3& at = entry.brick.position;
    for (std::uint64_t left = entry.cells; left != 0; left &= left - 1) {
      const int bit = __builtin_ctzll(left);
      cells.push_back({entry.brick.batch,
                       {at[0] * 4 + bit / 16, at[1] * 4 + bit / 4 % 4, at[2] * 4 + bit % 4}});
    }
  }
  return cells;
}

void sort_bricks(std::vector<BrickCells>& bricks) {
  const auto key = [](const Coordinate& at) {
    return std::tuple(at.batch, at.position[0], at.position[1], at.position[2]);
  };
  std::sort(bricks.begin(), bricks.end(),
            [&](const BrickCells& a, const BrickCells& b) { return key(a.brick) < key(b.brick); });
}

CellMasks::CellMasks(const std::vector<BrickCells>& bricks) {
  for (const BrickCells& entry : bricks) add(entry.brick, entry.cells);
}

std::size_t CellMasks::slot_of(const Coordinate& brick) const {
  HashIndex hasher;
  hasher.slot_mask = static_cast<std::uint32_t>(slots_.size() - 1);
  std::size_t slot = hasher.first_probe(brick).slot;
  while (slots_[slot] != not_found && bricks_[slots_[slot]].brick != brick) {
    slot = (slot + HashIndex::step) & hasher.slot_mask;
  }
  return slot;
}

std::int32_t CellMasks::add(const Coordinate& brick, std::uint64_t cells) {
  if (2 * bricks_.size() >= slots_.size()) {
    slots_.assign(4 * slots_.size(), not_found);
    for (std::size_t place = 0; place < bricks_.size(); ++place) {
      slots_[slot_of(bricks_[place].brick)] = static_cast<std::int32_t>(place);
    }
  }
  std::int32_t& place = slots_[slot_of(brick)];
  if (place == not_found) {
    bricks_.push_back({brick});
    place = static_cast<std::int32_t>(bricks_.size() - 1);
  }
  bricks_[place].cells |= cells;
  return place;
}

std::int32_t CellMasks::place_of(const Coordinate& brick) const { return slots_[slot_of(brick)]; }

std::uint64_t CellMasks::cells_in(const Coordinate& brick) const {
  const std::int32_t place = place_of(brick);
  return place == not_found ? 0 : bricks_[place].cells;
}

std::vector<BrickCells> CellMasks::shared_with(const CellMasks& other) const {
  std::vector<BrickCells> shared;
  for (const BrickCells& entry : bricks_) {
    const std::uint64_t cells = entry.cells & other.cells_in(entry.brick);
    if (cells != 0) shared.push_back({entry.brick, cells});
  }
  sort_bricks(shared);
  return shared;
}

CellMasks CellMasks::inputs(const TapRelation& relation, const FourthRelation& fourth) const {
  return follow_taps(*this, relation, fourth, !relation.is_transposed);
}

CellMasks CellMasks::outputs(const TapRelation& relation, const FourthRelation& fourth) const {
  return follow_taps(*this, relation, fourth, relation.is_transposed);
}

CellMasks CellMasks::coarsened(Index3 factor) const {
  CellMasks coarse;
  for (int axis = 0; axis < 3; ++axis) {
    coarse = move_along(axis == 0 ? *this : coarse, axis, 1,
                        [&](std::int32_t position, int /*step*/, std::int64_t& to) {
                          to = floor_divide(position, factor[axis]);
                          return true;
                        });
  }
  return coarse;
}

}  // namespace lacuna::detail
