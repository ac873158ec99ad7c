#pragma once

#include <lacuna/coords/kernel_map.hpp>

#include "coords/neighbors.hpp"
#include "core/execution.hpp"

#include <memory>

namespace lacuna::detail {

/// The storage of a kernel map. Neighbors describes its layout.
template <class Device>
struct NeighborTable {
  Vector<std::int32_t, Device> table;
  Vector<std::int32_t, Device> order;
  Vector<std::uint32_t, Device> masks;
  std::int64_t pitch = 0;
  Origin origin;

  [[nodiscard]] Neighbors neighbors(RowCount rows, std::int32_t taps) const {
    Neighbors stored;
    stored.rows = rows;
    stored.taps = taps;
    stored.table = table.data();
    stored.order = order.data();
    stored.masks = masks.data();
    stored.pitch = pitch;
    return stored;
  }
};

/// Throws InvalidArgument unless a convolution can go from one set to the other.
template <class Device>
void check_target(const char* operation, const CoordinateSet<Device>& input,
                  const Geometry& geometry, const CoordinateSet<Device>& output);

/// Neighbors by hash lookup, valid while both sets live.
template <class Device>
Neighbors hashed_neighbors(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                           const Geometry& geometry, const CoordinateSet<Device>& output);

/// Ways to build a table. All give the same neighbours.
struct TableMethod {
  /// Promises that row a reads b at a tap exactly when b reads a at the opposite tap.
  bool is_mirrored = false;
  bool uses_bricks = false;  ///< needs Bricks::suits()
  bool sorts_rows = false;
};

/// Stores what `hashed` would find.
template <class Device>
std::shared_ptr<const NeighborTable<Device>> build_table(const Exec<Device>& exec,
                                                         const Neighbors& hashed,
                                                         RowCount input_rows, TableMethod method);

/// The table from the input set's cache, built if need be, and safe to read on `exec`.
template <class Device>
std::shared_ptr<const NeighborTable<Device>> cached_table(const Exec<Device>& exec,
                                                          const CoordinateSet<Device>& input,
                                                          const Geometry& geometry,
                                                          const CoordinateSet<Device>& output);

}  // namespace lacuna::detail
