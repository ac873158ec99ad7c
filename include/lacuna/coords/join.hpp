#pragma once

#include <lacuna/coords/coordinate_set.hpp>

namespace lacuna {

/// Which cells the result of an operation on two sets has.
enum class Join {
  inner,  ///< those of both, in the left's order
  left,
  right,
  outer,  ///< the left's, and then those that only the right has
};

/// The sets must agree in batch size, stride, kinds of boundary and periods. An outer join takes
/// the larger of two bounded extents. Where the result is the left set, it has that set's identity.
/// A cell stays on the rank that has it in the left set, or else in the right.
/// Waits for `exec`, for an inner or outer join of different sets.
template <class Device>
CoordinateSet<Device> join_coords(const Exec<Device>& exec, const CoordinateSet<Device>& left,
                                  const CoordinateSet<Device>& right, Join join);

}  // namespace lacuna
