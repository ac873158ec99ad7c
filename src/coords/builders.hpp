#pragma once

#include <lacuna/coords/join.hpp>
#include <lacuna/coords/row_map.hpp>

#include <optional>

/// The work of the operations on sets. ops/set_ops.cpp and ops/map_ops.cpp describe those, and the
/// public headers have their contracts.
namespace lacuna::detail {

template <class Device>
CoordinateSet<Device> derive_output_coords(const Exec<Device>& exec,
                                           const CoordinateSet<Device>& input,
                                           const Geometry& geometry,
                                           std::optional<std::int32_t> capacity);
template <class Device>
CoordinateSet<Device> derive_window_coords(const Exec<Device>& exec,
                                           const CoordinateSet<Device>& input,
                                           const Geometry& geometry,
                                           const CoordinateSet<Device>& target,
                                           std::optional<std::int32_t> capacity);
template <class Device>
CoordinateSet<Device> join_sets(const Exec<Device>& exec, const CoordinateSet<Device>& left,
                                const CoordinateSet<Device>& right, Join join);
/// That of an outer join.
Domain covering_domain(Domain a, const Domain& b);
template <class Device>
CoordinateSet<Device> balance_set(const Exec<Device>& exec, const CoordinateSet<Device>& coords);

template <class Device>
RowMap<Device> link_windows(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                            const Geometry& geometry, const CoordinateSet<Device>& target,
                            Divisor divisor);
template <class Device>
RowMap<Device> link_samples(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                            Divisor divisor);
template <class Device>
RowMap<Device> link_finer_cells(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                                Index3 factor, const CoordinateSet<Device>& fine,
                                Interpolation interpolation);
/// Throws InvalidArgument unless the sets are on two levels of one grid.
template <class Device>
Index3 refinement_ratio(const CoordinateSet<Device>& coarse, const CoordinateSet<Device>& fine);
template <class Device>
RowMap<Device> link_parents(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                            const CoordinateSet<Device>& fine, bool has_slopes);
template <class Device>
RowMap<Device> link_equal_cells(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                const CoordinateSet<Device>& target);
template <class Device>
RowMap<Device> link_box(const Exec<Device>& exec, const CoordinateSet<Device>& input, Index3 low,
                        Index3 high);

}  // namespace lacuna::detail
