// A narrow-band level set, carried by a steady flow through a periodic box.
#pragma once

#include "stencil.hpp"

namespace level_set {

constexpr int box = 64;
/// The band has the cells nearer to the interface than this.
constexpr double band = 4.2;

/// A cell that has just joined the band takes its distance through its nearest neighbour.
struct Extend {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    if (s.centre() != far) return s.centre();
    double best = far;
    for (int tap = 0; tap < 27; ++tap) {
      const double through =
          s.values[tap] + std::copysign(std::sqrt(1.0 * Stencil::axes_to(tap)), s.values[tap]);
      if (std::fabs(through) < std::fabs(best)) best = through;
    }
    return best;
  }
};

/// One semi-Lagrangian step in an ABC flow with a drift, of at most 0.4 cells along an axis.
struct Advect {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    if (!s.is_whole()) return s.centre();
    const double wave = 6.283185307179586 / box;
    double back[3];
    for (int a = 0; a < 3; ++a) {
      back[a] = -0.08 * (1 + a + std::sin(wave * s.position[(a + 2) % 3]) +
                         std::cos(wave * s.position[(a + 1) % 3]));
    }
    return s.quadratic().at(back);
  }
};

struct VolumeFraction {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    if (std::fabs(s.centre()) > 1.5 || !s.is_whole()) return s.centre() < 0 ? 1 : 0;
    return s.quadratic().volume_fraction();
  }
};

struct Curvature {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    return s.quadratic().curvature();
  }
};

/// Weights of 1, 2, 1 along each axis.
struct Smooth {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    double sum = 0;
    for (int tap = 0; tap < 27; ++tap) sum += s.values[tap] / (8 << Stencil::axes_to(tap));
    return sum;
  }
};

/// The band grows by a ring of cells, moves, drops what has fallen behind, and is shared out anew.
inline Field advance(const Instance& exec, const Field& phi) {
  const auto wider = output_coords(exec, phi.coords(), lacuna::Geometry::strided(3, 1, 1));
  const Field moved = apply(exec, apply(exec, phi, wider, Extend()), wider, Advect());
  return balance(exec, between(exec, moved, -band, band));
}

/// The cells that the interface cuts.
inline lacuna::CoordinateSet<> interface_cells(const Instance& exec, const Field& fractions) {
  return between(exec, fractions, 0.05, 0.95).coords();
}

}  // namespace level_set
