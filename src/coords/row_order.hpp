#pragma once

#include <lacuna/core/device.hpp>

#include "coords/row_count.hpp"
#include "coords/tap_relation.hpp"

#include <cstdint>

namespace lacuna::detail {

/// A permutation of the active rows that puts rows with similar taps together. Ties may fall
/// differently from run to run, which no result depends on.
/// `Source` is FoundRows or Bricks.
template <class Device, class Source>
Vector<std::int32_t, Device> order_by_taps(const Exec<Device>& exec, const Source& source,
                                           RowCount rows, const TapRelation& relation);

}  // namespace lacuna::detail
