#pragma once

#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/coords/row_map.hpp>

/// Halo exchanges for kernels of your own. A rank's *ghosts* are its copies of rows that other
/// ranks own. remap() with one of these maps fills them. With the transposed map it is the adjoint:
/// each ghost is added to its owner's row. Both are differentiable. These are collective, and wait
/// for `exec`.
namespace lacuna {

/// From `map.input()` onto a set on this rank alone, which has the rank's own active rows and then
/// the ghosts that `map` reads. `map.neighbors()` gives rows of that set, and so does its lookup().
template <class Device>
RowMap<Device> ghost_map(const Exec<Device>& exec, const KernelMap<Device>& map);

/// Between a solver's own arrays, which have ghost cells, and a distributed set.
template <class Device = DefaultDevice>
struct GhostLayer {
  CoordinateSet<Device> owned;  ///< distributed, with the owned cells in the solver's order
  RowMap<Device> drop_ghosts;   ///< from all the solver's cells onto `owned`
  RowMap<Device> fill_ghosts;   ///< back again; a ghost that no rank owns gets remap()'s background
};

/// `cells` is a 3D set on this rank alone, and `options` are those of the distributed set. A ghost
/// may lie past the end of a periodic axis, so `cells` usually has an unbounded domain.
template <class Device>
GhostLayer<Device> ghost_layer(const Exec<Device>& exec, const CoordinateSet<Device>& cells,
                               const RowMask<Device>& is_owned, const SetOptions& options);

}  // namespace lacuna
