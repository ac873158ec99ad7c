#pragma once

#include "sets.hpp"

namespace lacuna::python {

/// Overwrites `dense`, which has a value for each sample, channel and cell of a bounded 3D grid.
void write_dense(const Array& x, const Handle& set, bool has_channels_first, const Array& dense);

/// Uninitialised memory of the library's pool. On the CPU its pages are large, and mostly mapped
/// already.
Array allocate(const Shape& shape, Element element, Place place);

}  // namespace lacuna::python
