#pragma once

#include "coords/links.hpp"

#include <limits>

namespace lacuna::detail {

constexpr std::int32_t no_limit = std::numeric_limits<std::int32_t>::max();

/// Rows grouped by their cell. Cells are in the order of their first rows.
template <class Device>
struct CellGroups {
  std::int32_t rows = 0;
  Matrix<std::int32_t, Device> cells;
  Vector<std::int32_t, Device> cell_of_row;  ///< or `not_found`
  OwnedLinks members;                        ///< each cell's rows, ascending
  /// On several ranks. The rows above are then its own ones and its ghosts.
  std::shared_ptr<const Route> route;
};

/// Leaves out rows with a negative batch index, and those of all but the first `most_cells` cells.
/// Waits for `exec`.
template <class Device>
CellGroups<Device> group_by_cell(const Exec<Device>& exec, const char* purpose,
                                 const Coordinate* keys, std::int32_t rows,
                                 std::int32_t most_cells = no_limit);

/// The same for the rows of all ranks. A cell goes to the lowest rank that has a row in it, so both
/// cells and members keep the order that they would have on one rank.
template <class Device>
CellGroups<Device> group_across_ranks(const Exec<Device>& exec, const Communicator& ranks,
                                      const char* purpose, const Coordinate* keys,
                                      std::int32_t rows);

/// Each cell sums, or averages, its first `most_rows` rows.
template <class Device>
RowMap<Device> group_map(const Exec<Device>& exec, const CellGroups<Device>& groups,
                         const CoordinateSet<Device>& rows, const CoordinateSet<Device>& cells,
                         std::int32_t most_rows, bool averages);

}  // namespace lacuna::detail
