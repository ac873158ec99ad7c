// A narrow-band level set, carried by a steady flow through a periodic box.
#pragma once

#include "stencil.hpp"

namespace level_set {

constexpr int box = 48;
/// The band has the cells nearer to the interface than this.
constexpr double band = 4.2;

/// A cell that has just joined the band gets its distance from Godunov's form of |grad phi| = 1, or
/// if it touches the band only at an edge or a corner, through its nearest neighbour.
struct Extend {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    if (s.centre() != far) return s.centre();
    double best = far;
    for (int tap = 0; tap < 27; ++tap) {
      const double through =
          s.values[tap] + std::copysign(std::sqrt(1.0 * Stencil::axes_to(tap)), s.values[tap]);
      if (std::fabs(through) < std::fabs(best)) best = through;
    }
    double distance = std::fabs(best);
    for (int pass = 0; pass < 3; ++pass) {  // each drops the axes that turn out not to be upwind
      double axes = 0;
      double sum = 0;
      double squares = 0;
      for (int a = 0; a < 3; ++a) {
        const double nearer = std::fmin(std::fabs(s.values[13 - Stencil::step(a)]),
                                        std::fabs(s.values[13 + Stencil::step(a)]));
        if (nearer >= distance) continue;
        ++axes;
        sum += nearer;
        squares += nearer * nearer;
      }
      const double root = sum * sum - axes * (squares - 1);
      if (axes > 0 && root > 0) distance = std::fmin(distance, (sum + std::sqrt(root)) / axes);
    }
    return std::copysign(distance, best);
  }
};

/// The change in one semi-Lagrangian step of an ABC flow with a drift, of up to 0.3 cells an axis.
struct Advect {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    const double wave = 6.283185307179586 / box;
    double back[3];
    for (int a = 0; a < 3; ++a) {
      back[a] = -0.06 * (1 + a + std::sin(wave * s.position[(a + 2) % 3]) +
                         std::cos(wave * s.position[(a + 1) % 3]));
    }
    return s.quadratic().at(back) - s.centre();
  }
};

struct VolumeFraction {
  KOKKOS_INLINE_FUNCTION double operator()(const Stencil& s) const {
    if (std::fabs(s.centre()) > 1.2) return s.centre() < 0 ? 1 : 0;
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

/// The band moves within a ring of new cells, takes in those that it has neared, drops those that
/// it has left, and is shared out anew.
inline Field advance(const Instance& exec, const Field& phi) {
  const auto wider = output_coords(exec, phi.coords(), lacuna::Geometry::strided(3, 1, 1));
  const Field extended = apply(exec, phi, wider, Extend(), far);
  const Field moved = add(exec, phi, apply(exec, extended, phi.coords(), Advect()));
  return balance(exec, between(exec, apply(exec, moved, wider, Extend(), far), -band, band));
}

/// The cells that the interface cuts.
inline lacuna::CoordinateSet<> interface_cells(const Instance& exec, const Field& fractions) {
  return between(exec, fractions, 0.05, 0.95).coords();
}

}  // namespace level_set
