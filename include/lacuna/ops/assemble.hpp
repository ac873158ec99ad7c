#pragma once

#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/matrix/batch.hpp>
#include <lacuna/ops/convolution.hpp>

#include <cstdint>

namespace lacuna {

struct AssemblyOptions {
  /// See ConvOptions.
  std::int32_t groups = 1;
  /// Stores weights that are zero too, so that the pattern does not depend on the weights.
  bool keep_zeros = false;
};

namespace detail {
template <class T, class Device>
batched::Matrices<T, Device> assemble(const Exec<Device>& exec, const KernelMap<Device>& map,
                                      const Weights<const T, Device>& weights,
                                      const AssemblyOptions& options);
}  // namespace detail

/// The matrix of a convolution, as a batch of one: batched::to_crs() makes it a CrsMatrix. It takes
/// the active features of `map.input()`, read row-major as one vector, to those of `map.output()`.
/// `weights` are Weights of float or double. Waits for `exec`.
///
/// On distributed sets each rank gets the matrix of its own output rows. The columns are for its
/// own input rows and then its ghosts, as `remap(exec, x, ghost_map(exec, map))` has them.
template <class Device, class View>
batched::Matrices<typename View::non_const_value_type, Device> assemble_convolution(
    const Exec<Device>& exec, const KernelMap<Device>& map, const View& weights,
    const AssemblyOptions& options = {}) {
  using T = typename View::non_const_value_type;
  return detail::assemble<T, Device>(
      exec, map, detail::RowMajorOf<Weights<const T, Device>>(weights), options);
}

}  // namespace lacuna
