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
};

template <class T>
struct SimdRoutines {
  using Sum = Accumulator<T>;

  int lanes;         ///< in one vector
  int most_vectors;  ///< across one register tile

  /// Lists the sources that are not `not_found` and their positions, and returns their number.
  /// Both lists need room for `slots` rounded up to 16, and that many sources must be readable.
  int (*list)(const std::int32_t* sources, int slots, std::int32_t* input_rows,
              std::int32_t* sum_rows);
  /// sums += input * weights, which are [depth][vectors * lanes]. Each sum runs in order of depth.
  void (*multiply)(const PairList<Sum>& pairs, const Sum* weights, int depth, int vectors);
  /// sums += input * weights, channel by channel.
  void (*scale)(const PairList<Sum>& pairs, const Sum* weights, int channels);
  /// Converts the first channels of the listed rows into adjacent rows of `destination`.
  void (*widen)(const T* source, std::int64_t pitch, const std::int32_t* rows, int count,
                int channels, Sum* destination);
  /// Writes activation(sums + bias + residual) for part of one row, using up the sums.
  void (*finish)(Sum* sums, int channels, const T* bias, const T* residual,
                 const Activation& activation, T* output);
};

template <class T>
SimdRoutines<T> generic_routines();
template <class T>
SimdRoutines<T> avx2_routines();
template <class T>
SimdRoutines<T> avx512_routines();

}  // namespace lacuna::detail
