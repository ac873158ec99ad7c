#pragma once

#include <lacuna/core/device.hpp>

#include "coords/neighbors.hpp"
#include "core/fill.hpp"

namespace lacuna::detail {

/// Whether it is transposed, and no two input cells reach the same output cell.
inline bool has_disjoint_windows(const TapRelation& relation) {
  bool is_disjoint = relation.is_transposed;
  for (const AxisRelation& axis : relation.axes)
    is_disjoint = is_disjoint && axis.dilation == 1 && axis.taps <= axis.stride;
  return is_disjoint;
}

/// A source of neighbours for a transposed kernel that is no larger than its stride. An output row
/// then has one tap at most, which follows from its position, and so needs one lookup.
struct ParentRows {
  struct alignas(8) Parent {
    std::int32_t row;
    std::int32_t tap;  ///< past the last, if there is no row
  };

  const Parent* parents;

  static bool suits(const TapRelation& relation) {
    return has_disjoint_windows(relation) && relation.taps() > 1 && relation.taps() <= 64;
  }

  static LACUNA_INLINE void spread(Parent parent, int first_tap, std::int32_t (&values)[32]) {
    LACUNA_UNROLL
    for (int t = 0; t < 32; ++t) values[t] = first_tap + t == parent.tap ? parent.row : +not_found;
  }

  LACUNA_INLINE void read(std::int32_t row, int first_tap, int /*taps*/,
                          std::int32_t (&values)[32]) const {
    spread(parents[row], first_tap, values);
  }
};

LACUNA_INLINE ParentRows::Parent parent_of(const Neighbors& hashed, std::int64_t row) {
  Coordinate cell = hashed.output_cells[row];
  int tap = 0;
  bool exists = true;
  LACUNA_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const AxisRelation& along = hashed.relation.axes[axis];
    std::int64_t fine = std::int64_t{cell.position[axis]} + along.padding;
    if (along.period != 0) fine -= floor_divide(fine, along.period) * along.period;
    const std::int64_t coarse = floor_divide(fine, along.stride);
    const auto place = static_cast<int>(fine - coarse * along.stride);
    exists = exists && place < along.taps && fits_int32(coarse);
    tap = tap * along.taps + (exists ? place : 0);
    cell.position[axis] = static_cast<std::int32_t>(coarse);
  }
  const std::int32_t parent = exists ? hashed.input_index.find(cell) : +not_found;
  return {parent, parent != not_found ? tap : hashed.taps};
}

/// For rows that keep their order. It looks each one up as it is read, which saves a launch.
struct LookedUpParents {
  Neighbors hashed;

  LACUNA_INLINE void read(std::int32_t row, int first_tap, int /*taps*/,
                          std::int32_t (&values)[32]) const {
    ParentRows::spread(parent_of(hashed, row), first_tap, values);
  }
};

/// Writes each row's parent, and gives the active rows in the order of their taps, within runs
/// whose inputs stay in the cache. `also` is filled along the way.
template <class Device>
Vector<std::int32_t, Device> order_by_parents(const Exec<Device>& exec, const Neighbors& hashed,
                                              ParentRows::Parent* parents, const Fill& also);

}  // namespace lacuna::detail
