#pragma once

#include "coords/offset_table.hpp"
#include "kernels/simd/stacked_rows.hpp"

#include <cstring>

namespace lacuna::detail {

/// The inner loops for layers of a few channels. `Isa` is as for RoutinesFor.
template <class Sum, class Isa>
class NarrowRoutinesFor {
 public:
  static NarrowRoutines<Sum> table() { return {convolve<1>, convolve_offsets, correlate<1>}; }

 private:
  static constexpr int most_lanes = Isa::vector_bytes / sizeof(Sum);
  static constexpr int next_width(int width) { return larger<int>(2 * width, 16 / sizeof(Sum)); }

  template <int lanes>
  struct Lanes {
    // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
    typedef Sum Vec __attribute__((vector_size(lanes * sizeof(Sum))));
  };
  template <int lanes>
  using Vec = std::conditional_t<lanes == 1, Sum, typename Lanes<lanes>::Vec>;

  template <int lanes>
  static LACUNA_INLINE Vec<lanes> load(const Sum* values) {
    Vec<lanes> vector;
    std::memcpy(&vector, values, sizeof(vector));
    return vector;
  }

  /// Adds some taps to the sums, which lie `width` apart until the last pass closes the gaps.
  /// `fixed_depth` is the number of input channels, or 0 for any.
  template <int width, int fixed_depth>
  static void add_taps(const RowBlock<Sum>& given, int first_tap, int taps) {
    constexpr int lanes = smaller(width, +most_lanes);
    constexpr int vectors = width / lanes;
    constexpr int rows = 8 / vectors;
    const RowBlock<Sum> block = given;  // a copy, which stores to the sums cannot alias
    const std::int64_t depth = fixed_depth != 0 ? fixed_depth : block.in_channels;
    const std::int64_t pitch = first_tap + taps == block.taps ? block.out_channels : width;
    for (std::int64_t first = 0; first < block.rows; first += rows) {
      Vec<lanes> tile[rows * vectors];
#pragma GCC unroll 8
      for (int i = 0; i < rows * vectors; ++i)
        tile[i] =
            first_tap == 0 ? Vec<lanes>{} : load<lanes>(block.sums + first * width + i * lanes);
      const std::int32_t* sources = block.table + first_tap * block.pitch + first;
      const Sum* weights = block.weights + first_tap * depth * width;
      for (int tap = 0; tap < taps; ++tap, sources += block.pitch) {
        block.template prefetch<rows>(sources, depth);
        const Sum* inputs[rows];
#pragma GCC unroll 8
        for (int r = 0; r < rows; ++r) inputs[r] = block.input + sources[r] * depth;
        std::int64_t k = 0;
        do {
#pragma GCC unroll 8
          for (int i = 0; i < rows * vectors; ++i)
            tile[i] += inputs[i / vectors][k] * load<lanes>(weights + i % vectors * lanes);
          weights += width;
        } while (++k < depth);
      }
#pragma GCC unroll 8
      for (int i = 0; i < rows * vectors; ++i) {
        const Vec<lanes> sums = tile[i];
        std::memcpy(block.sums + (first + i / vectors) * pitch + i % vectors * lanes, &sums,
                    sizeof(sums));
      }
    }
  }

  template <int width, int fixed_depth>
  static constexpr auto adder() {
    if constexpr (width > 1 && width < most_lanes) {
      return StackedRows<Sum, Isa>::template add_taps<width, fixed_depth>;
    } else {
      return add_taps<width, fixed_depth>;
    }
  }

  template <int width>
  static void convolve(const RowBlock<Sum>& block) {
    if constexpr (width < smaller(2 * most_lanes, most_narrow_channels)) {
      if (block.out_channels > width || (width == 1 && block.in_channels > 1))
        return convolve<next_width(width)>(block);
    }
    const auto add = block.in_channels == 1
                         ? add_taps<width, 1>
                         : (block.in_channels == width ? adder<width, width>() : adder<width, 0>());
    // Each tap has a line of the table, and the hardware's prefetcher follows only so many.
    constexpr int taps_at_once = 9;
    for (int first = 0; first < block.taps; first += taps_at_once)
      add(block, first, smaller(+taps_at_once, block.taps - first));
  }

  /// Loads limit it, so one fetches two offsets.
  static void convolve_offsets(const OffsetBlock<Sum>& given) {
    constexpr int rows = OffsetTable::tile_rows;
    constexpr int first_shift = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : 16;
    const OffsetBlock<Sum> block = given;  // a copy, which stores to the sums cannot alias
    const std::uint16_t* offsets = block.offsets;
    for (int first = 0; first < block.rows; first += rows) {
      Sum tile[rows] = {};
      for (int tap = 0; tap < block.taps; ++tap, offsets += rows) {
        const Sum* const input = block.spaced_input + block.bases[tap];
        const Sum weight = block.weights[tap];
#pragma GCC unroll 4
        for (int r = 0; r < rows; r += 2) {
          std::uint32_t both = 0;
          std::memcpy(&both, offsets + r, sizeof(both));
          tile[r] += input[both >> first_shift & 0xffffU] * weight;
          tile[r + 1] += input[both >> (16 - first_shift) & 0xffffU] * weight;
        }
      }
#pragma GCC unroll 8
      for (int r = 0; r < rows; ++r) block.sums[first + r] = tile[r];
    }
  }

  /// Successive pairs go to different sums, so that none waits for the one before.
  template <int lanes, int lines>
  static void correlate_lines(const NarrowPairs<Sum>& given) {
    constexpr int chains = smaller(8 / lines, 4);
    const NarrowPairs<Sum> pairs = given;
    Vec<lanes> totals[chains][lines] = {};
    const auto add = [&pairs](int pair, Vec<lanes>(&to)[lines]) {
      const Vec<lanes> wide = load<lanes>(pairs.wide.row(pair));
      const Sum* const thin = pairs.thin.row(pair);
#pragma GCC unroll 8
      for (int line = 0; line < lines; ++line) to[line] += thin[line] * wide;
    };
    int pair = 0;
    for (; pair + chains <= pairs.count; pair += chains) {
#pragma GCC unroll 4
      for (int chain = 0; chain < chains; ++chain) add(pair + chain, totals[chain]);
    }
    for (; pair < pairs.count; ++pair) add(pair, totals[0]);
#pragma GCC unroll 8
    for (int line = 0; line < lines; ++line) {
#pragma GCC unroll 4
      for (int chain = 1; chain < chains; ++chain) totals[0][line] += totals[chain][line];
      Sum* const sums = pairs.sums + line * most_correlated_channels;
      const Vec<lanes> total = load<lanes>(sums) + totals[0][line];
      std::memcpy(sums, &total, sizeof(total));
    }
  }

  template <int lanes>
  static void correlate(const NarrowPairs<Sum>& given) {
    if constexpr (lanes < smaller(+most_lanes, most_correlated_channels)) {
      if (given.wide.channels > lanes) return correlate<next_width(lanes)>(given);
    }
    NarrowPairs<Sum> pairs = given;
    for (int first = 0; first < given.wide.channels; first += lanes) {
      pairs.wide.values = given.wide.values + first;
      pairs.sums = given.sums + first;
      if (pairs.thin.channels == 1) {
        correlate_lines<lanes, 1>(pairs);
      } else if (pairs.thin.channels <= 4) {
        correlate_lines<lanes, 4>(pairs);
      } else {
        correlate_lines<lanes, 8>(pairs);
      }
    }
  }
};

}  // namespace lacuna::detail
