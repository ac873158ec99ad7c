#pragma once

#include <lacuna/coords/coordinate_set.hpp>

/// The two halves of gather_to_all(), for rows of any type. Both are collective.
namespace lacuna::detail {

template <class Device>
CoordinateSet<Device> gather_cells(const Exec<Device>& exec, const CoordinateSet<Device>& set);

template <class Device>
void gather_rows(const Exec<Device>& exec, const CoordinateSet<Device>& set, const void* own,
                 std::int64_t row_bytes, void* all);

}  // namespace lacuna::detail
