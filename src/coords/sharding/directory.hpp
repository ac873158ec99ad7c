#pragma once

#include <lacuna/distributed/communicator.hpp>

#include "coords/sharding/cell_masks.hpp"

namespace lacuna::detail {

/// Records by brick, of which a brick may have several.
class BrickRecords {
 public:
  void add(const BrickCells& record);

  template <class Visit>
  void for_each_in(const Coordinate& brick, const Visit& visit) const {
    const std::int32_t place = all_.place_of(brick);
    for (std::int32_t i = place == not_found ? not_found : last_[place]; i != not_found;
         i = earlier_[i]) {
      visit(records_[i]);
    }
  }

  [[nodiscard]] const std::vector<BrickCells>& records() const { return records_; }
  /// The `owner` of the record that has a cell, or `not_found`.
  [[nodiscard]] std::int32_t owner_of(const Coordinate& cell) const;

 private:
  CellMasks all_;
  std::vector<BrickCells> records_;
  std::vector<std::int32_t> last_;     ///< for each brick
  std::vector<std::int32_t> earlier_;  ///< for each record
};

/// Who owns each cell of a distributed set. Every region of the grid has a *keeper*, a rank picked
/// by a hash, which holds the records for it. So ownership may have any shape, and no rank knows
/// much more than its share.
class Directory {
 public:
  /// Collective. A cell that several ranks claim goes to the lowest.
  Directory(const Communicator& ranks, const char* operation,
            const std::vector<BrickCells>& claimed);

  [[nodiscard]] const CellMasks& own() const { return own_; }
  /// What this rank claimed and another got.
  [[nodiscard]] const BrickRecords& lost() const { return lost_; }

  /// Cells by the other rank, and then by brick, so that both sides list them alike.
  struct Matches {
    std::vector<BrickCells> to_receive;
    std::vector<BrickCells> to_send;
  };
  /// Collective. Finds those of `wanted` that other ranks own, and tells those ranks.
  [[nodiscard]] Matches match(const char* operation, const CellMasks& wanted) const;

 private:
  Communicator ranks_;
  CellMasks own_;
  BrickRecords lost_;
  BrickRecords kept_;
};

}  // namespace lacuna::detail
