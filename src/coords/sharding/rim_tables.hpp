#pragma once

#include "coords/sharding/halo.hpp"

/// Copies of a rank's own table in which the rim's rows are changed. They are for a halo with
/// ghosts that cached_halo() gave for these arguments, and it keeps them.
namespace lacuna::detail {

/// Those rows have no neighbours.
template <class Device>
SharedTable<Device> table_without_rim(const Exec<Device>& exec, Halo<Device>& halo,
                                      const CoordinateSet<Device>& input, const Geometry& geometry,
                                      const CoordinateSet<Device>& output);

/// They have all their neighbours, numbered as in extend(). Building that set's own table would
/// take as long again as the first.
template <class Device>
SharedTable<Device> table_with_ghosts(const Exec<Device>& exec, Halo<Device>& halo,
                                      const CoordinateSet<Device>& input, const Geometry& geometry,
                                      const CoordinateSet<Device>& output);

}  // namespace lacuna::detail
