#pragma once

#include <lacuna/coords/point_cloud.hpp>

#include "core/fail.hpp"

namespace lacuna::detail {

template <class Device>
KOKKOS_INLINE_FUNCTION double position_of(const AnyPositions<Device>& positions, std::int64_t point,
                                          int axis) {
  const auto& doubles = positions.doubles;
  const auto& floats = positions.floats;
  if (doubles.data != nullptr)
    return doubles.data[point * doubles.row_stride + axis * doubles.column_stride];
  return floats.data[point * floats.row_stride + axis * floats.column_stride];
}

/// Throws InvalidArgument for too few columns or too many points.
template <class Device>
std::int32_t count_points(const char* operation, const AnyPositions<Device>& positions, int axes) {
  const std::int64_t points = positions.doubles.rows + positions.floats.rows;
  const std::int64_t columns = positions.doubles.columns + positions.floats.columns;
  if (columns < axes || points > CoordinateSet<Device>::max_rows) {
    fail(operation, "got ", points, " points of ", columns, " columns, expected at most ",
         CoordinateSet<Device>::max_rows, " of at least ", axes);
  }
  return static_cast<std::int32_t>(points);
}

}  // namespace lacuna::detail
