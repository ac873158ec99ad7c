#pragma once

#include "coords/neighbors.hpp"

#include <cstdint>

namespace lacuna::detail {

struct alignas(8) Pair {
  std::int32_t input;
  std::int32_t output;
};

/// The pairs of some taps, by tap and then by output row. A table's slots are in no fixed order, so
/// a sum over rows must run over these.
struct PairLists {
  static constexpr int segment_rows = 32;

  const Pair* pairs = nullptr;
  const std::int64_t* starts = nullptr;  ///< [tap - first_tap][segment]
  std::int32_t segments = 0;             ///< the last is empty, and so marks the end of its tap
  int first_tap = 0;
  int taps = 0;

  /// Where the pairs from an output row on begin. `row` is a multiple of `segment_rows`.
  [[nodiscard]] LACUNA_INLINE std::int64_t start(int tap, std::int64_t row) const {
    return starts[std::int64_t{tap - first_tap} * segments +
                  smaller<std::int64_t>(row / segment_rows, segments - 1)];
  }
};

}  // namespace lacuna::detail
