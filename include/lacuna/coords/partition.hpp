#pragma once

#include <lacuna/coords/coordinate_set.hpp>

namespace lacuna {

/// A new set of the same cells, ordered by sample and then along a Hilbert curve, of which each
/// rank has an equal stretch. The order does not depend on the ranks or on the old order. Waits for
/// `exec`. With CommunicatorOptions::reproducible_sums, the stretches are of whole blocks.
template <class Device>
CoordinateSet<Device> balanced_coords(const Exec<Device>& exec,
                                      const CoordinateSet<Device>& coords);

}  // namespace lacuna
