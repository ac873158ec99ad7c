#pragma once

#include <lacuna/core/device.hpp>

#include "coords/row_count.hpp"
#include "coords/tap_relation.hpp"

#include <cstdint>

namespace lacuna::detail {

/// Rows move only within runs this long, so that what a run reads stays in the L2 cache. If
/// the rows are in no spatial order, runs of about this length are made by where their cells lie.
constexpr int sorted_run_shift = 18;

/// How many zeros order_by_taps() needs as `zeros`. The caller fills them along with its own.
std::int64_t count_order_buckets(RowCount rows, const TapRelation& relation);

/// A permutation of the active rows that puts rows with similar taps together. Ties may fall
/// differently from run to run, which no result depends on.
/// `Source` is FoundRows or Bricks. The same launches settle it.
template <class Device, class Source>
Vector<std::int32_t, Device> order_by_taps(const Exec<Device>& exec, const Source& source,
                                           const Coordinate* cells, RowCount rows,
                                           const TapRelation& relation, std::int32_t* zeros);

}  // namespace lacuna::detail
