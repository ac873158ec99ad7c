#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include "coords/row_count.hpp"
#include "core/buffer.hpp"

/// What operations need of a set, without the weight of set_state.hpp. What these give
/// is safe to read on `exec`.
namespace lacuna::detail {

template <class Device>
RowCount row_count(const Exec<Device>& exec, const CoordinateSet<Device>& set);

template <class Device>
const Coordinate* cells_of(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// The active rows of each sample. Waits for `exec` if `set.rows(exec)` would.
template <class Device>
Buffer<std::int32_t> sample_sizes(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// Before features move from `source` to `target`: waits for any deferred fault of `source` that
/// `target` would not report itself, and throws it.
template <class Device>
void hand_over_checks(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                      const CoordinateSet<Device>& target);

}  // namespace lacuna::detail
