#pragma once

#include <lacuna/coords/lookup.hpp>

#include "coords/tap_relation.hpp"

#include <cstdint>

namespace lacuna::detail {

/// A source of neighbours for any geometry: the input row of each output row and tap, as hash
/// lookups left them, row-major with rows that start on 16 bytes.
struct FoundRows {
  static constexpr int quad = 4;

  std::int32_t* sources;
  std::int64_t pitch;
  Index3 kernel;

  [[nodiscard]] LACUNA_INLINE std::int32_t& at(std::int32_t row, int tap) const {
    return sources[row * pitch + tap];
  }

  /// See Bricks.
  [[nodiscard]] static std::int64_t unsettled() { return 0; }
  static LACUNA_INLINE void settle(int /*step*/, std::int64_t /*index*/) {}

  /// Reads `taps` values from a multiple of 32, with all the loads in flight at once.
  LACUNA_INLINE void read(std::int32_t row, int first_tap, int taps,
                          std::int32_t (&values)[32]) const {
    using Quad = Pack<std::int32_t, quad>;
    LACUNA_UNROLL
    for (int first = 0; first < 32; first += quad) {
      if (first >= taps) continue;
      const Quad loaded = *reinterpret_cast<const Quad*>(&at(row, first_tap + first));
      for (int i = 0; i < quad; ++i) values[first + i] = loaded.values[i];
    }
  }

  /// A bit for each of the 27 directions from the kernel's middle in which the row has a neighbour.
  [[nodiscard]] LACUNA_INLINE std::uint32_t directions(std::int32_t row) const {
    std::uint32_t bits = 0;
    Index3 tap = {0, 0, 0};
    const int taps = kernel[0] * kernel[1] * kernel[2];
    for (int first = 0; first < taps; first += quad) {
      const auto loaded = *reinterpret_cast<const Pack<std::int32_t, quad>*>(&at(row, first));
      LACUNA_UNROLL
      for (int i = 0; i < quad; ++i) {
        if (first + i >= taps) continue;
        bits |= (loaded.values[i] != not_found ? 1U : 0U)
                << (9 * side_of(tap[0], kernel[0]) + 3 * side_of(tap[1], kernel[1]) +
                    side_of(tap[2], kernel[2]));
        tap[2] = tap[2] + 1 < kernel[2] ? tap[2] + 1 : 0;
        if (tap[2] == 0) tap[1] = tap[1] + 1 < kernel[1] ? tap[1] + 1 : 0;
        if (tap[2] == 0 && tap[1] == 0) ++tap[0];
      }
    }
    return bits;
  }
};

}  // namespace lacuna::detail
