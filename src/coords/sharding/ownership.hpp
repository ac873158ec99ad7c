#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include "coords/sharding/directory.hpp"
#include "core/buffer.hpp"
#include "distributed/route.hpp"

/// Who owns the cells of distributed sets. All of these wait for `exec`, and all but set_of() and
/// rows_at() are collective.
namespace lacuna::detail {

/// Made on first use, and kept with the set.
template <class Device>
const Directory& directory_of(const Exec<Device>& exec, const char* operation,
                              const CoordinateSet<Device>& set);

/// Throws InvalidArgument, naming a cell and two ranks, if both have it.
template <class Device>
void check_one_owner(const Exec<Device>& exec, const char* operation,
                     const CoordinateSet<Device>& set);

/// A set of the cells that no lower rank has too, in their order.
template <class Device>
CoordinateSet<Device> claim_cells(const Exec<Device>& exec, const char* operation,
                                  const Coordinate* cells, std::int32_t rows,
                                  const SetOptions& options);

/// Rows that may repeat a cell, brought together on the lowest rank that has it.
struct MeetingRows {
  std::shared_ptr<const Route> route;
  /// Of the own rows and the ghosts. A row that has left has a negative batch index.
  Buffer<Coordinate> cells;
};
template <class Device>
MeetingRows meet_by_cell(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                         const Coordinate* cells, std::int32_t rows);

/// A trusted_set() of cells in host memory. It is collective if `options` says so.
template <class Device>
CoordinateSet<Device> set_of(const Exec<Device>& exec, const char* operation,
                             const std::vector<Coordinate>& cells, const SetOptions& options);

/// The rows of cells that `set` has on this rank.
template <class Device>
Buffer<std::int32_t> rows_at(const Exec<Device>& exec, const char* operation,
                             const CoordinateSet<Device>& set,
                             const std::vector<Coordinate>& cells);

}  // namespace lacuna::detail
