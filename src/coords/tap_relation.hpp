#pragma once

#include <lacuna/coords/coordinate.hpp>
#include <lacuna/coords/geometry.hpp>

#include "core/arithmetic.hpp"

#include <cstdint>

namespace lacuna::detail {

/// `fine = coarse * stride - padding + tap * dilation` on one axis, in 64 bits so that nothing
/// wraps by accident. The input is the fine side, unless the convolution is transposed.
struct AxisRelation {
  std::int32_t taps = 1;
  std::int32_t stride = 1;
  std::int32_t padding = 0;
  std::int32_t dilation = 1;
  std::int32_t period = 0;  ///< of the fine side, or 0

  [[nodiscard]] LACUNA_INLINE std::int64_t shift(int tap) const {
    return std::int64_t{tap} * dilation - padding;
  }

  /// Follows a tap from one side to the other. False if it falls between coarse cells.
  LACUNA_INLINE bool follow(bool to_fine, std::int32_t from, int tap, std::int64_t& to) const {
    std::int64_t fine = to_fine ? std::int64_t{from} * stride + shift(tap) : from - shift(tap);
    if (period != 0 && (fine < 0 || fine >= period)) fine -= floor_divide(fine, period) * period;
    to = to_fine ? fine : floor_divide(fine, stride);
    return to_fine || to * stride == fine;
  }
};

/// 0, 1 or 2 for a tap before, at or after the middle.
LACUNA_INLINE int side_of(int tap, int taps) {
  return (2 * tap + 1 >= taps ? 1 : 0) + (2 * tap + 1 > taps ? 1 : 0);
}

struct TapRelation {
  AxisRelation axes[3];
  bool is_transposed = false;
  /// Not transposed, and no axis periodic: the usual case, which needs no division and no branch.
  bool is_plain = false;

  /// A tap's place along each axis.
  [[nodiscard]] LACUNA_INLINE Index3 split(int tap) const {
    if (axes[1].taps == 3 && axes[2].taps == 3) return {tap / 9, tap / 3 % 3, tap % 3};
    const int line = tap / axes[2].taps;
    return {line / axes[1].taps, line % axes[1].taps, tap % axes[2].taps};
  }

  /// Moves on to the next tap.
  LACUNA_INLINE void step(Index3& tap) const {
    if (++tap[2] < axes[2].taps) return;
    tap[2] = 0;
    if (++tap[1] < axes[1].taps) return;
    tap[1] = 0;
    ++tap[0];
  }

  /// False if no cell can be there.
  LACUNA_INLINE bool input_cell(const Coordinate& output, const Index3& tap,
                                Coordinate& input) const {
    input.batch = output.batch;
    bool exists = true;
    LACUNA_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const AxisRelation& along = axes[axis];
      std::int64_t wide =
          std::int64_t{output.position[axis]} * along.stride + along.shift(tap[axis]);
      if (!is_plain && !along.follow(!is_transposed, output.position[axis], tap[axis], wide))
        exists = false;
      input.position[axis] = static_cast<std::int32_t>(wide);
      exists = exists && fits_int32(wide);
    }
    return exists;
  }

  [[nodiscard]] LACUNA_INLINE int taps() const {
    return axes[0].taps * axes[1].taps * axes[2].taps;
  }
};

inline TapRelation make_relation(const Geometry& geometry, const Domain& input,
                                 const Domain& output) {
  TapRelation relation;
  relation.is_transposed = geometry.is_transposed();
  const Domain& fine = geometry.is_transposed() ? output : input;
  for (int axis = 0; axis < 3; ++axis) {
    relation.axes[axis] = {geometry.kernel()[axis], geometry.stride()[axis],
                           geometry.padding()[axis], geometry.dilation()[axis],
                           fine[axis].boundary == Boundary::periodic ? fine[axis].extent : 0};
  }
  relation.is_plain = !relation.is_transposed && relation.axes[0].period == 0 &&
                      relation.axes[1].period == 0 && relation.axes[2].period == 0;
  return relation;
}

}  // namespace lacuna::detail
