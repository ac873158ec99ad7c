#pragma once

#include "io/points/source.hpp"

namespace lacuna::detail::points {

/// Where a LAS file has its variable length records, or its extended ones.
struct LasRecords {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint32_t count = 0;
  bool are_extended = false;
};

/// The columns that the records describe in the bytes of each point from `offset` to `point_bytes`.
/// A description that cannot be right gives columns with a fault, and leaves the points readable.
std::vector<Column> extra_columns(Source& source, const std::array<LasRecords, 2>& records,
                                  std::size_t offset, std::size_t point_bytes);

}  // namespace lacuna::detail::points
