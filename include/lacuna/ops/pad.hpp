#pragma once

#include <lacuna/coords/geometry.hpp>
#include <lacuna/ops/sparse_tensor.hpp>
#include <lacuna/ops/walls.hpp>

namespace lacuna {

/// `x`, together with the cells that `target` reads under `geometry` and that the walls or the
/// background give a value. Any operation with that geometry can then go from the result onto
/// `target`. `Tensor` is SparseTensor or Variable.
///
/// The result's set is cached in that of `x`, and making it waits for `exec`. It has no bounded
/// axis unless the walls are zero. With zero walls, the result is `x` itself for a zero background,
/// and that of surround() for a uniform one. Only those two cases take a 4D set.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> pad(const Exec<Device>& exec, const Tensor<T, Device>& x,
                      const Geometry& geometry, const CoordinateSet<Device>& target,
                      const Walls& walls, const Background& background = {});

/// The adjoint of pad(), for `upstream` on the set of its result. `input` was the set of `x`.
template <class T, class Device>
SparseTensor<T, Device> pad_gradient(const Exec<Device>& exec,
                                     const SparseTensor<T, Device>& upstream,
                                     const CoordinateSet<Device>& input, const Walls& walls,
                                     const Background& background = {});

namespace detail {
/// The transposed geometry whose windows hold the coarse cells that trilinear upsampling reads.
Geometry trilinear_windows(Index3 factor);
}  // namespace detail

}  // namespace lacuna
