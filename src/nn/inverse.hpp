#pragma once

#include <lacuna/coords/kernel_map.hpp>

namespace lacuna::detail {

/// The set and the geometry of the layer of this kernel size that made `input`, or made the sets of
/// which it is a join or a subset. A `target` takes the place of that set. Throws InvalidArgument
/// unless there is just one answer.
template <class Device>
Derivation<Device> layer_to_invert(const CoordinateSet<Device>& input, Index3 kernel,
                                   const CoordinateSet<Device>* target);

}  // namespace lacuna::detail
