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

  /// See Bricks.
  [[nodiscard]] static std::int64_t unsettled() { return 0; }
  static LACUNA_INLINE void settle(int /*step*/, std::int64_t /*index*/) {}

  LACUNA_INLINE void read(std::int32_t row, int first_tap, int /*taps*/,
                          std::int32_t (&values)[32]) const {
    const Parent parent = parents[row];
    LACUNA_UNROLL
    for (int t = 0; t < 32; ++t) values[t] = first_tap + t == parent.tap ? parent.row : +not_found;
  }
};

/// Writes each row's parent. If `sorts`, it gives the active rows in the order of their taps,
/// within runs whose inputs stay in the cache. `also` is filled along the way.
template <class Device>
Vector<std::int32_t, Device> find_parents(const Exec<Device>& exec, const Neighbors& hashed,
                                          ParentRows::Parent* parents, bool sorts,
                                          const Fill& also);

}  // namespace lacuna::detail
