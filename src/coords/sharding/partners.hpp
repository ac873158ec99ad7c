#pragma once

#include "coords/sharding/territory.hpp"

#include <limits>

namespace lacuna::detail {

/// The positions along an axis with which a geometry pairs one on its other side, as *spans* of
/// adjacent ones. A kernel with no gaps has one span, unless it wraps. Else each tap has its own.
class Spans {
 public:
  LACUNA_INLINE Spans(const AxisRelation& axis, bool to_fine, std::int32_t from)
      : axis_(axis),
        to_fine_(to_fine),
        from_(from),
        low_(to_fine ? std::int64_t{from} * axis.stride + axis.shift(0)
                     : from - axis.shift(axis.taps - 1)),
        high_(low_ + axis.taps - 1),
        is_whole_(axis.dilation == 1 && (axis.period == 0 || (low_ >= 0 && high_ < axis.period))) {
    if (to_fine || axis.stride == 1) return;
    low_ = -floor_divide(-low_, axis.stride);
    high_ = floor_divide(high_, axis.stride);
  }

  [[nodiscard]] LACUNA_INLINE int count() const { return is_whole_ ? 1 : axis_.taps; }

  /// False if it is empty.
  LACUNA_INLINE bool get(int span, std::int32_t& low, std::int32_t& high) const {
    std::int64_t first = low_;
    if (!is_whole_ && !axis_.follow(to_fine_, from_, span, first)) return false;
    const std::int64_t last = smaller(is_whole_ ? high_ : first, +highest);
    first = larger(first, -highest - 1);
    low = static_cast<std::int32_t>(first);
    high = static_cast<std::int32_t>(last);
    return first <= last;
  }

 private:
  static constexpr std::int64_t highest = std::numeric_limits<std::int32_t>::max();

  AxisRelation axis_;
  bool to_fine_;
  std::int32_t from_;
  std::int64_t low_;
  std::int64_t high_;
  bool is_whole_;
};

/// Marks the rows that a cell on the other side of a geometry is paired with.
struct MarkPartners {
  TapRelation relation;
  FourthRelation fourth;
  bool to_fine;
  Bricks bricks;
  std::uint8_t* marks;

  /// True if there is one, here and below.
  [[nodiscard]] LACUNA_INLINE bool mark(const CellBox& box) const {
    bool has_any = false;
    box.for_each_brick([&](const Coordinate& key) {
      const Bricks::Brick brick = bricks.find(key);
      if (brick.cells == 0) return;
      for (std::uint64_t left = brick.cells & box.cells_in(key); left != 0; left &= left - 1) {
        marks[bricks.member(brick, left & (~left + 1))] = 1;
        has_any = true;
      }
    });
    return has_any;
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION bool operator()(const Coordinate& from) const {
    const Spans planes(relation.axes[0], to_fine, from.position[0]);
    const Spans lines(relation.axes[1], to_fine, from.position[1]);
    const Spans cells(relation.axes[2], to_fine, from.position[2]);
    bool has_any = false;
    CellBox box{from.batch, {}, {}};
    for (int step = 0; step < fourth.along.taps; ++step) {
      if (fourth.steps && !fourth.follow(to_fine, from.batch, step, box.batch)) continue;
      for (int s0 = 0; s0 < planes.count(); ++s0) {
        if (!planes.get(s0, box.low[0], box.high[0])) continue;
        for (int s1 = 0; s1 < lines.count(); ++s1) {
          if (!lines.get(s1, box.low[1], box.high[1])) continue;
          for (int s2 = 0; s2 < cells.count(); ++s2) {
            if (cells.get(s2, box.low[2], box.high[2]) && mark(box)) has_any = true;
          }
        }
      }
    }
    return has_any;
  }
};

}  // namespace lacuna::detail
