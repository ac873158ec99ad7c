#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>

#include <string>

namespace lacuna::detail {

/// The size of a set's cells on each axis, as the fraction stride / refinement in lowest terms.
struct Level {
  explicit Level(const SetOptions& options);
  template <class Device>
  explicit Level(const CoordinateSet<Device>& set)
      : stride(set.stride_4d()), refinement(set.refinement_4d()), axes(set.axes()) {}

  /// The level of a geometry's output, if this is that of its input.
  [[nodiscard]] Level after(const char* operation, const Geometry& geometry) const;
  [[nodiscard]] SetOptions applied_to(SetOptions options) const;

  friend bool operator==(const Level& a, const Level& b) {
    return a.stride == b.stride && a.refinement == b.refinement && a.axes == b.axes;
  }
  friend bool operator!=(const Level& a, const Level& b) { return !(a == b); }

  Index4 stride;
  Index4 refinement;
  int axes;
};

/// Such as "(2, 1, 1/4)".
std::string describe(const Level& level);

/// Throws InvalidArgument unless `geometry` applies to a grid with so many axes.
void check_axes(const char* operation, const Geometry& geometry, int axes);

/// Throws InvalidArgument unless `geometry` leads from one level to the other.
void check_levels(const char* operation, const Level& input, const Geometry& geometry,
                  const Level& target);

}  // namespace lacuna::detail
