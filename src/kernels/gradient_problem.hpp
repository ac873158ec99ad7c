#pragma once

#include "coords/pairs.hpp"
#include "kernels/conv_problem.hpp"

#include <cstdint>

namespace lacuna::detail {

/// One weight gradient as every kernel sees it: for each tap, the sum over its pairs of the outer
/// product of the output's gradient and the input.
///
/// The output rows are cut into *splits*, each with sums of its own, which are then added in order.
/// The cuts follow from the shape alone, so no result depends on the threads.
struct GradientProblem {
  ScalarType scalar = ScalarType::f32;
  std::int32_t groups = 1;
  std::int32_t in_channels = 0;   ///< per group
  std::int32_t out_channels = 0;  ///< per group
  std::int32_t in_pitch = 0;      ///< values from one group to the next, or if depthwise, one row
  std::int32_t out_pitch = 0;

  const void* input = nullptr;     ///< [row][group][in pitch]
  const void* upstream = nullptr;  ///< [row][group][out pitch]
  void* sums = nullptr;            ///< accumulators [split][group][out channel][tap][in channel]

  RowCount input_rows;
  std::int32_t capacity = 0;  ///< of the output, which unlike its row bound never changes
  Neighbors neighbors;
  PairLists pairs;     ///< for the tiled kernels
  RowTable row_table;  ///< for the narrow one
  std::int32_t split_rows = 0;
  std::int32_t splits = 0;
  /// Whether every row has a pair at the middle tap, which on a sparse scan is then by far the
  /// longest.
  bool has_full_centre = false;
  /// The teams for that tap in this many of the last splits start first, or they would end last.
  std::int32_t early_splits = 0;
  /// The input's rows from `first_ghost` on, if they lie apart. See reads_ghosts_apart().
  const void* ghosts = nullptr;
  std::int32_t first_ghost = 0;

  [[nodiscard]] LACUNA_INLINE std::int64_t weight_count() const {
    return std::int64_t{groups} * out_channels * neighbors.taps * in_channels;
  }

  /// Where the sums of one output channel and tap start.
  [[nodiscard]] LACUNA_INLINE std::int64_t line(int split, int group, int channel, int tap) const {
    return (((std::int64_t{split} * groups + group) * out_channels + channel) * neighbors.taps +
            tap) *
           in_channels;
  }
};

/// The block of one tap's weights that a team owns.
struct GradientTile {
  int outputs = 0;
  int inputs = 0;

  [[nodiscard]] LACUNA_INLINE std::int64_t per_tap(const GradientProblem& problem) const {
    return std::int64_t{ceil_divide(problem.out_channels, outputs)} *
           ceil_divide(problem.in_channels, inputs) * problem.groups;
  }
  [[nodiscard]] LACUNA_INLINE int teams(const GradientProblem& problem) const {
    return static_cast<int>(per_tap(problem) * problem.pairs.taps * problem.splits);
  }
};

/// Teams are numbered with splits slowest, so that those which gather the same rows run together.
struct GradientPlace {
  int first_input;
  int first_output;
  int group;
  int tap;
  int split;
  const Pair* pairs;
  int pair_count;

  LACUNA_INLINE GradientPlace(const GradientProblem& problem, GradientTile tile, unsigned team) {
    const auto take = [&team](unsigned count) {
      const unsigned digit = team % count;
      team /= count;
      return static_cast<int>(digit);
    };
    first_input = take(ceil_divide(problem.in_channels, tile.inputs)) * tile.inputs;
    first_output = take(ceil_divide(problem.out_channels, tile.outputs)) * tile.outputs;
    group = take(problem.groups);
    const int taps = problem.pairs.taps;
    const int early = problem.early_splits;
    const auto whole_splits = static_cast<unsigned>(problem.splits - early);
    if (team < static_cast<unsigned>(early)) {
      tap = taps / 2;
      split = static_cast<int>(whole_splits + team);
    } else if (team -= early; team < whole_splits * taps) {
      tap = problem.pairs.first_tap + take(taps);
      split = static_cast<int>(team);
    } else {
      team -= whole_splits * taps;
      tap = take(taps - 1);
      tap += tap >= taps / 2 ? 1 : 0;
      split = static_cast<int>(whole_splits + team);
    }
    const std::int64_t first_row = std::int64_t{split} * problem.split_rows;
    const std::int64_t first = problem.pairs.start(tap, first_row);
    pairs = problem.pairs.pairs + first;
    pair_count = static_cast<int>(problem.pairs.start(tap, first_row + problem.split_rows) - first);
  }

  /// Rows of -1 past the end.
  [[nodiscard]] LACUNA_INLINE Pair pair(int index) const {
    return index < pair_count ? pairs[index] : Pair{not_found, not_found};
  }
};

}  // namespace lacuna::detail
