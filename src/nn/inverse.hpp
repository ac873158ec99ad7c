#pragma once

#include <lacuna/coords/kernel_map.hpp>

namespace lacuna::detail {

inline const char* inverse_layer_name(const Geometry& geometry) {
  return geometry.axes() == 3 ? "SparseInverseConv3D" : "SparseInverseConv4D";
}

/// The set and the geometry of the layer with the kernel size of `own` that made `input`, or made
/// the sets of which it is a join or a subset. A `target` takes the place of that set. Throws
/// InvalidArgument unless there is just one answer.
template <class Device>
Derivation<Device> layer_to_invert(const CoordinateSet<Device>& input, const Geometry& own,
                                   const CoordinateSet<Device>* target);

}  // namespace lacuna::detail
