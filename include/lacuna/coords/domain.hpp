#pragma once

#include <lacuna/coords/coordinate.hpp>

#include <cstdint>

namespace lacuna {

enum class Boundary : std::int32_t {
  unbounded,  ///< any int32
  bounded,    ///< [0, extent), with zeros outside
  periodic,   ///< [0, extent), wrapping round
};

struct Axis {
  Boundary boundary = Boundary::unbounded;
  std::int32_t extent = 0;  ///< at least 1; ignored on an unbounded axis

  static constexpr Axis unbounded() { return {}; }
  static constexpr Axis bounded(std::int32_t extent) { return {Boundary::bounded, extent}; }
  static constexpr Axis periodic(std::int32_t extent) { return {Boundary::periodic, extent}; }

  [[nodiscard]] LACUNA_INLINE constexpr bool contains(std::int64_t position) const {
    return boundary == Boundary::unbounded || (position >= 0 && position < extent);
  }

  friend constexpr bool operator==(const Axis& a, const Axis& b) {
    return a.boundary == b.boundary && (a.boundary == Boundary::unbounded || a.extent == b.extent);
  }
  friend constexpr bool operator!=(const Axis& a, const Axis& b) { return !(a == b); }
};

/// Where coordinates may lie, per axis. Unbounded by default. A 2D grid has an axis of extent 1.
/// A domain has three axes unless it is made with four, and a set has as many as its domain.
class Domain {
 public:
  constexpr Domain() = default;
  constexpr Domain(Axis a0, Axis a1, Axis a2) : axes_{a0, a1, a2, {}} {}
  constexpr Domain(Axis a0, Axis a1, Axis a2, Axis a3) : axes_{a0, a1, a2, a3}, count_(4) {}

  static constexpr Domain bounded(Index3 extents) {
    return {Axis::bounded(extents[0]), Axis::bounded(extents[1]), Axis::bounded(extents[2])};
  }
  static constexpr Domain periodic(Index3 extents) {
    return {Axis::periodic(extents[0]), Axis::periodic(extents[1]), Axis::periodic(extents[2])};
  }

  /// The same with four axes.
  static constexpr Domain bounded_4d(Index4 extents) {
    return {Axis::bounded(extents[0]), Axis::bounded(extents[1]), Axis::bounded(extents[2]),
            Axis::bounded(extents[3])};
  }
  static constexpr Domain periodic_4d(Index4 extents) {
    return {Axis::periodic(extents[0]), Axis::periodic(extents[1]), Axis::periodic(extents[2]),
            Axis::periodic(extents[3])};
  }
  static constexpr Domain unbounded_4d() { return {Axis(), Axis(), Axis(), Axis()}; }

  /// The number of axes, 3 or 4.
  [[nodiscard]] LACUNA_INLINE constexpr int axes() const { return count_; }
  LACUNA_INLINE constexpr const Axis& operator[](int axis) const { return axes_[axis]; }
  LACUNA_INLINE constexpr Axis& operator[](int axis) { return axes_[axis]; }

  /// Of the first three axes.
  [[nodiscard]] LACUNA_INLINE constexpr Index3 extents() const {
    return {axes_[0].extent, axes_[1].extent, axes_[2].extent};
  }
  /// On the first three axes.
  [[nodiscard]] LACUNA_INLINE constexpr bool contains(const Index3& position) const {
    return axes_[0].contains(position[0]) && axes_[1].contains(position[1]) &&
           axes_[2].contains(position[2]);
  }

  friend constexpr bool operator==(const Domain& a, const Domain& b) {
    return a[0] == b[0] && a[1] == b[1] && a[2] == b[2] && a.count_ == b.count_ &&
           (a.count_ == 3 || a[3] == b[3]);
  }
  friend constexpr bool operator!=(const Domain& a, const Domain& b) { return !(a == b); }

 private:
  Axis axes_[4] = {};
  std::int32_t count_ = 3;
};

}  // namespace lacuna
