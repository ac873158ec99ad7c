#pragma once

#include "kernels/conv_problem.hpp"

#include <cstdint>

/// The inner loops of the CPU kernel. They are compiled once per instruction set, without Kokkos.
namespace lacuna::detail {

/// The pairs of one tap in one block of output rows.
template <class Sum>
struct PairList {
  int count;
  const std::int32_t* input_rows;
  const std::int32_t* sum_rows;  ///< distinct
  const Sum* input;
  std::int64_t input_pitch;
  Sum* sums;  ///< rows start on a cache line
  std::int64_t sums_pitch;
  bool is_cold;  ///< the input rows were not just read
};

/// The same for a weight gradient.
template <class Sum>
struct OuterList {
  int count;
  const std::int32_t* upstream_rows;
  const Sum* upstream;
  std::int64_t upstream_pitch;
  const Sum* inputs;  ///< one row for each pair, adjacent
  Sum* sums;          ///< a line for each output channel
  std::int64_t sums_pitch;
};

/// add_outer() may read this many channels past the last, and add to as many more lines.
constexpr int spare_outer_lines = 8;

constexpr int most_narrow_channels = 16;
constexpr int most_correlated_channels = 8;

/// How many sums a row has in NarrowRoutines::convolve: one, or a power of two of 16 bytes or more.
template <class Sum>
constexpr int narrow_width(int in_channels, int out_channels) {
  int width = in_channels * out_channels == 1 ? 1 : 16 / sizeof(Sum);
  while (width < out_channels) width *= 2;
  return width;
}

/// Adjacent output rows of a stored table.
template <class Sum>
struct RowBlock {
  static constexpr int row_multiple = 16;

  const std::int32_t* table;
  std::int64_t pitch;
  int taps;
  int rows;
  int in_channels;
  int out_channels;    ///< at most two vectors
  const Sum* input;    ///< row -1 holds zeros
  const Sum* weights;  ///< [tap][in channel][narrow_width()]
  /// [row][out channel]. It starts on a cache line, and has room for narrow_width() in a whole
  /// `row_multiple` of rows.
  Sum* sums;

  /// Asks for what a later tile of rows will read at one tap. Rows that are adjacent here usually
  /// read adjacent ones, and a table's overhang makes it safe to look ahead.
  template <int tile_rows>
  LACUNA_INLINE void prefetch(const std::int32_t* sources, std::int64_t depth) const {
    __builtin_prefetch(sources + 128);
    const Sum* const later = input + sources[32] * depth;
    for (std::int64_t k = 0; k < tile_rows * depth; k += 64 / sizeof(Sum))
      __builtin_prefetch(later + k);
  }
};

/// A block of an OffsetTable.
template <class Sum>
struct OffsetBlock {
  const std::uint16_t* offsets;
  const std::uint32_t* bases;
  int taps;
  int rows;
  const Sum* spaced_input;
  const Sum* weights;
  Sum* sums;  ///< with room for whole tiles
};

/// One side of some pairs. A row may be read on past its channels.
template <class Sum>
struct NarrowRows {
  const Sum* values;
  const std::int32_t* rows;
  int channels;

  [[nodiscard]] LACUNA_INLINE const Sum* row(int pair) const {
    return values + std::int64_t{rows[pair]} * channels;
  }
};

template <class Sum>
struct NarrowPairs {
  int count;
  NarrowRows<Sum> wide;
  NarrowRows<Sum> thin;
  Sum* sums;  ///< [thin channel][wide channel], with most_correlated_channels on each side
};

template <class Sum>
struct NarrowRoutines {
  /// Writes the sums, each in order of taps and then channels.
  void (*convolve)(const RowBlock<Sum>& block);
  /// The same sums, for one channel.
  void (*convolve_offsets)(const OffsetBlock<Sum>& block);
  /// Adds the outer product of the two sides of each pair.
  void (*correlate)(const NarrowPairs<Sum>& pairs);
};

template <class T>
struct SimdRoutines {
  using Sum = SumOf<T>;

  int lanes;         ///< in one vector
  int most_vectors;  ///< across one register tile

  /// Lists the sources that are not `not_found` and their positions, and returns their number.
  /// Both lists need room for `slots` rounded up to 16, and that many sources must be readable.
  int (*list)(const std::int32_t* sources, int slots, std::int32_t* input_rows,
              std::int32_t* sum_rows);
  /// sums += input * weights, which are [depth][vectors * lanes]. Each sum runs in order of depth.
  void (*multiply)(const PairList<Sum>& pairs, const Sum* weights, int depth, int vectors);
  /// sums += input * weights, channel by channel. Sums and weights are whole vectors wide.
  void (*scale)(const PairList<Sum>& pairs, const Sum* weights, int channels);
  /// Converts the first channels of the listed rows into successive rows of `destination`. Where
  /// its pitch leaves room, zeros may follow them up to a whole vector.
  void (*widen)(const T* source, std::int64_t pitch, const std::int32_t* rows, int count,
                int channels, Sum* destination, std::int64_t destination_pitch);
  /// Writes activation(sums + bias + residual) for part of one row, using up the sums.
  void (*finish)(Sum* sums, int channels, const T* bias, const T* residual,
                 const Activation& activation, T* output);
  /// sums[o] += upstream[o] * input for each pair in order. Inputs are whole vectors wide.
  void (*add_outer)(const OuterList<Sum>& pairs, int outputs, int vectors);
  /// sums += upstream * input for each pair in order, channel by channel. The upstream rows take
  /// the place of `pairs.sums`, and are only read. They and `sums` are whole vectors wide.
  void (*correlate)(const PairList<Sum>& pairs, int channels, Sum* sums);
  NarrowRoutines<Sum> narrow;
};

template <class T>
SimdRoutines<T> generic_routines();
template <class T>
SimdRoutines<T> avx2_routines();
template <class T>
SimdRoutines<T> avx512_routines();

/// int8 runs as int32 *words* of four adjacent input channels.
struct Int8Routines {
  /// It has only `list`, `multiply` and `widen`.
  SimdRoutines<std::int32_t> words;
  /// The instruction takes unsigned weights, so each has 128 added, and the sums an excess.
  bool shifts_weights;
  /// Takes `excess` from the sums of some channels of a row, and finishes them.
  void (*finish)(const ConvProblem& problem, std::int32_t row, int first_channel, int channels,
                 const std::int32_t* sums, std::int32_t excess);
};

Int8Routines generic_int8_routines();
Int8Routines avx2_int8_routines();
Int8Routines vnni_int8_routines();
Int8Routines sdot_int8_routines();

/// For words of two bfloat16. They have only `list`, `multiply` and `widen`.
SimdRoutines<std::int32_t> bfloat16_dot_routines();
SimdRoutines<std::int32_t> bfloat16_amx_routines();

}  // namespace lacuna::detail
