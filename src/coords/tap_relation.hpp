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

  /// Follows a tap from one side to the other. False if it falls between coarse cells.
  LACUNA_INLINE bool follow(bool to_fine, std::int32_t from, int tap, std::int64_t& to) const {
    const std::int64_t shift = std::int64_t{tap} * dilation - padding;
    std::int64_t fine = to_fine ? std::int64_t{from} * stride + shift : from - shift;
    if (period != 0 && (fine < 0 || fine >= period)) fine -= floor_divide(fine, period) * period;
    to = to_fine ? fine : floor_divide(fine, stride);
    return to_fine || to * stride == fine;
  }
};

struct TapRelation {
  AxisRelation axes[3];
  bool is_transposed = false;

  /// False if no cell can be there.
  LACUNA_INLINE bool input_position(int axis, std::int32_t output, int tap,
                                    std::int32_t& input) const {
    std::int64_t wide = 0;
    const bool exists = axes[axis].follow(!is_transposed, output, tap, wide);
    input = static_cast<std::int32_t>(wide);
    return exists && fits_int32(wide);
  }

  LACUNA_INLINE bool input_cell(const Coordinate& output, int tap, Coordinate& input) const {
    const int line = tap / axes[2].taps;
    input.batch = output.batch;
    return input_position(0, output.position[0], line / axes[1].taps, input.position[0]) &&
           input_position(1, output.position[1], line % axes[1].taps, input.position[1]) &&
           input_position(2, output.position[2], tap % axes[2].taps, input.position[2]);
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
  return relation;
}

}  // namespace lacuna::detail
