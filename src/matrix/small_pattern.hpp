#pragma once

#include <lacuna/matrix/detail/batch_layout.hpp>

#include <cstdint>

namespace lacuna::detail {

/// One matrix of a small pattern in host memory, with its entries counted from 0. A loop over all
/// of them has no branch at the end of a row, which a CPU could not predict.
struct SmallPattern {
  SmallPattern(const BatchLayout& layout, std::int64_t matrix)
      : offsets(layout.offsets_of(static_cast<std::int32_t>(matrix))),
        first(offsets[0]),
        size(offsets[layout.rows] - first),
        rows(layout.small_rows + first),
        columns(layout.small_columns + first) {}

  const std::int32_t* offsets;
  std::int32_t first;
  std::int32_t size;
  const std::uint8_t* rows;
  const std::uint8_t* columns;
};

}  // namespace lacuna::detail
