#pragma once

#include <lacuna/coords/lookup.hpp>

#include "coords/fold.hpp"

#include <cstdint>
#include <vector>

/// Ranks tell each other about cells in bricks of 4x4x4, with a bit for each cell. On a surface
/// that is a sixteenth of the records, and a kernel's reach follows from shifts of the masks.
namespace lacuna::detail {

struct BrickCells {
  Coordinate brick;         ///< a cell's position over 4, rounded down
  std::uint64_t cells = 0;  ///< row-major bits
  // For records that travel.
  std::int32_t owner = 0;
  std::int32_t asker = 0;
};

LACUNA_INLINE Coordinate brick_of(Coordinate cell) {
  return {cell.batch, {cell.position[0] >> 2, cell.position[1] >> 2, cell.position[2] >> 2}};
}

LACUNA_INLINE std::uint64_t bit_of(int a0, int a1, int a2) {
  return std::uint64_t{1} << ((a0 & 3) * 16 + (a1 & 3) * 4 + (a2 & 3));
}

LACUNA_INLINE std::uint64_t bit_of(const Coordinate& cell) {
  return bit_of(cell.position[0], cell.position[1], cell.position[2]);
}

/// Brick after brick, and row-major within each.
std::vector<Coordinate> list_cells(const std::vector<BrickCells>& bricks);

/// By batch index and position.
void sort_bricks(std::vector<BrickCells>& bricks);

/// A set of cells in host memory.
class CellMasks {
 public:
  CellMasks() = default;
  explicit CellMasks(const std::vector<BrickCells>& bricks);

  /// Returns the brick's place in bricks().
  std::int32_t add(const Coordinate& brick, std::uint64_t cells);
  /// The same, or `not_found`.
  [[nodiscard]] std::int32_t place_of(const Coordinate& brick) const;
  [[nodiscard]] std::uint64_t cells_in(const Coordinate& brick) const;
  /// In the order of their adding.
  [[nodiscard]] const std::vector<BrickCells>& bricks() const { return bricks_; }

  /// The cells that both have, in an order that does not depend on how either was made.
  [[nodiscard]] std::vector<BrickCells> shared_with(const CellMasks& other) const;

  /// All that outputs at these cells read.
  [[nodiscard]] CellMasks inputs(const TapRelation& relation,
                                 const FourthRelation& fourth = {}) const;
  /// All that read inputs at these cells.
  [[nodiscard]] CellMasks outputs(const TapRelation& relation, const FourthRelation& fourth) const;
  /// floor(position / factor) for each.
  [[nodiscard]] CellMasks coarsened(Index3 factor) const;

 private:
  [[nodiscard]] std::size_t slot_of(const Coordinate& brick) const;

  std::vector<BrickCells> bricks_;
  std::vector<std::int32_t> slots_ = std::vector<std::int32_t>(16, not_found);
};

}  // namespace lacuna::detail
