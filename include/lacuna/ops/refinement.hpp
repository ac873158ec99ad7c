#pragma once

#include <lacuna/ops/algebra.hpp>

#include <vector>

/// Levels of mesh refinement. `Tensor` is SparseTensor or Variable, and a value is the mean of a
/// field over its cell. The *ratio* of two levels is that of their stride tags, and the *parent* of
/// a fine cell is the coarse cell that holds it. Everything here throws InvalidArgument for a fine
/// cell whose parent is inactive. The first call for two sets waits for `exec`.
namespace lacuna {

/// Checks a list of 3D sets, from the coarsest to the finest, and gives the ratio of each to the
/// next. Each ratio must be whole on every axis and above 1 on some, the domains must cover the
/// same space, and every cell must have a parent. Collective.
template <class Device>
std::vector<Index3> check_hierarchy(const Exec<Device>& exec,
                                    const std::vector<CoordinateSet<Device>>& levels);

/// Each row of `fine` gets its parent's value, divided by the number of fine cells that fit in one
/// coarse cell. The transposed map therefore takes the mean over a coarse cell.
template <class Device>
RowMap<Device> parent_map(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                          const CoordinateSet<Device>& fine);

/// The map of prolong().
template <class Device>
RowMap<Device> prolongation_map(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                                const CoordinateSet<Device>& fine);

/// `coarse`, with the part of each cell that `fine` covers replaced by the fine values there. The
/// integral of the result is that of the two levels together.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> restrict_to(const Exec<Device>& exec, const Tensor<T, Device>& fine,
                              const Tensor<T, Device>& coarse) {
  const detail::CallName call("restrict_to");
  const auto means = parent_map(exec, coarse.coords(), fine.coords()).transposed();
  // Channel -1 is zeros, even where `fine` is not finite.
  const auto ones = scale(exec, channel_range(exec, fine, -1, 1), 1, 1);
  const auto uncovered = scale(exec, remap(exec, ones, means), -1, 1);
  return combine(exec, remap(exec, fine, means), multiply(exec, coarse, uncovered), Binary::add);
}

/// Each cell of `fine` gets its parent's value, plus the parent's slope times the way from the
/// parent's centre. So the mean over a coarse cell is kept. On each axis, the slope is a central
/// difference, or a one-sided one if a neighbour is inactive, or zero if both are. The result is
/// exact for a linear field except in that last case.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> prolong(const Exec<Device>& exec, const Tensor<T, Device>& coarse,
                          const CoordinateSet<Device>& fine) {
  const detail::CallName call("prolong");
  return remap(exec, coarse, prolongation_map(exec, coarse.coords(), fine));
}

/// `fine` on every cell that `target` reads under `geometry`, with prolong() of `coarse` in those
/// that it lacks. A convolution of the result onto `target` reads across the edge of the fine
/// level.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> surround_with_coarse(const Exec<Device>& exec, const Tensor<T, Device>& fine,
                                       const Geometry& geometry,
                                       const CoordinateSet<Device>& target,
                                       const Tensor<T, Device>& coarse) {
  const detail::CallName call("surround_with_coarse");
  const auto cells = window_coords(exec, fine.coords(), geometry, target);
  const auto own = reindex_map(exec, fine.coords(), cells);
  const auto is_absent = remap(exec, channel_range(exec, fine, -1, 1), own, 1);
  const auto between = multiply(exec, prolong(exec, coarse, cells), is_absent);
  return combine(exec, remap(exec, fine, own), between, Binary::add);
}

}  // namespace lacuna
