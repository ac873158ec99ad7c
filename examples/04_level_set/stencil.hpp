// The numerical schemes: what one cell computes from the 3x3x3 cells around it. Lengths are in
// cells.
#pragma once

#include <lacuna/lacuna.hpp>

#include <cmath>

namespace level_set {

using Instance = Kokkos::DefaultExecutionSpace;
using Field = lacuna::SparseTensor<double>;

/// The level set of a cell outside the band.
constexpr double far = 1000;

struct Stencil {
  lacuna::Index3 position;
  const double* values;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION double centre() const { return values[13]; }
  [[nodiscard]] static KOKKOS_INLINE_FUNCTION int step(int axis) {
    return axis == 0 ? 9 : (axis == 1 ? 3 : 1);
  }
  /// How many axes lead from the centre to a neighbour.
  [[nodiscard]] static KOKKOS_INLINE_FUNCTION int axes_to(int tap) {
    return (tap / 9 != 1 ? 1 : 0) + (tap / 3 % 3 != 1 ? 1 : 0) + (tap % 3 != 1 ? 1 : 0);
  }

  /// The Taylor polynomial from central differences.
  struct Quadratic {
    double value;
    double slope[3];
    double bend[3][3];

    [[nodiscard]] KOKKOS_INLINE_FUNCTION double at(const double (&offset)[3]) const {
      double sum = value;
      for (int a = 0; a < 3; ++a) {
        sum += slope[a] * offset[a];
        for (int b = 0; b < 3; ++b) sum += bend[a][b] * offset[a] * offset[b] / 2;
      }
      return sum;
    }

    /// The divergence of the unit normal, which is 2 / radius on a sphere.
    [[nodiscard]] KOKKOS_INLINE_FUNCTION double curvature() const {
      double squared = 1e-30;
      double trace = 0;
      double along_normal = 0;
      for (int a = 0; a < 3; ++a) {
        squared += slope[a] * slope[a];
        trace += bend[a][a];
        for (int b = 0; b < 3; ++b) along_normal += slope[a] * bend[a][b] * slope[b];
      }
      return (trace - along_normal / squared) / std::sqrt(squared);
    }

    /// The share of the cell where it is negative, from 64 parts that each see a flat interface.
    [[nodiscard]] KOKKOS_INLINE_FUNCTION double volume_fraction() const {
      const double width =
          std::sqrt(slope[0] * slope[0] + slope[1] * slope[1] + slope[2] * slope[2] + 1e-30) / 4;
      double inside = 0;
      for (int part = 0; part < 64; ++part) {
        const double offset[3] = {((part >> 4) - 1.5) / 4, ((part >> 2 & 3) - 1.5) / 4,
                                  ((part & 3) - 1.5) / 4};
        inside += std::fmin(std::fmax(0.5 - at(offset) / width, 0.0), 1.0);
      }
      return inside / 64;
    }
  };

  [[nodiscard]] KOKKOS_INLINE_FUNCTION Quadratic quadratic() const {
    const double* const v = values + 13;
    Quadratic q{v[0], {}, {}};
    for (int a = 0; a < 3; ++a) {
      const int i = step(a);
      q.slope[a] = (v[i] - v[-i]) / 2;
      for (int b = 0; b < 3; ++b) {
        const int j = step(b);
        q.bend[a][b] =
            a == b ? v[i] - 2 * v[0] + v[-i] : (v[i + j] - v[i - j] - v[j - i] + v[-i - j]) / 4;
      }
    }
    return q;
  }
};

/// `scheme(Stencil)` for each cell of `target`. A convolution with one weight for each tap collects
/// the neighbours, across ranks and round the periodic box, with `background` for those that `x`
/// lacks.
template <class Scheme>
Field apply(const Instance& exec, const Field& x, const lacuna::CoordinateSet<>& target,
            const Scheme& scheme, double background = 0) {
  const lacuna::Weights<double> pick("pick", 27, 3, 3, 3, 1);
  Kokkos::parallel_for(
      "pick", Kokkos::RangePolicy<Instance>(exec, 0, 27),
      KOKKOS_LAMBDA(int tap) { pick.data()[tap * 28] = 1; });
  lacuna::ConvOptions<double> options;
  options.background = background;
  const auto around =
      convolve(exec, x, pick, lacuna::Geometry::submanifold(3), target, options).features();

  const auto cells = target.coordinates();
  const lacuna::Matrix<double> result("result", target.capacity(), 1);
  Kokkos::parallel_for(
      "scheme", Kokkos::RangePolicy<Instance>(exec, 0, target.capacity()), KOKKOS_LAMBDA(int row) {
        result(row, 0) =
            scheme(Stencil{{cells(row, 1), cells(row, 2), cells(row, 3)}, &around(row, 0)});
      });
  return {target, result};
}

/// The cells where `low < x < high`.
inline Field between(const Instance& exec, const Field& x, double low, double high) {
  const lacuna::Vector<std::uint8_t> keep("keep", x.capacity());
  const double* const values = x.features().data();
  Kokkos::parallel_for(
      "between", Kokkos::RangePolicy<Instance>(exec, 0, x.capacity()),
      KOKKOS_LAMBDA(int row) { keep(row) = values[row] > low && values[row] < high ? 1 : 0; });
  return prune(exec, x, keep);
}

}  // namespace level_set
