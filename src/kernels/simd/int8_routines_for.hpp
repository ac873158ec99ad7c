#pragma once

#include "kernels/integer_epilogue.hpp"
#include "kernels/simd/routines_for.hpp"

namespace lacuna::detail {

template <class Isa>
void finish_int8(const ConvProblem& given, std::int32_t row, int first_channel, int channels,
                 const std::int32_t* sums, std::int32_t excess) {
  constexpr int lanes = Isa::vector_bytes / 4;
  const ConvProblem problem = given;  // a copy, which stores of bytes cannot alias
  const bool is_whole = problem.out_channels % lanes == 0;
  for (int first = 0; first < channels; first += lanes) {
    std::int32_t exact[lanes];
    // Both terms may have wrapped round.
    for (int i = 0; i < lanes; ++i) {
      exact[i] = static_cast<std::int32_t>(static_cast<std::uint32_t>(sums[first + i]) - excess);
    }
    finish_integer_run<lanes>(problem, row, first_channel + first, {channels - first, is_whole},
                              exact);
  }
}

/// `Isa` is as for RoutinesFor, and also says whether it `shifts_weights`.
template <class Isa>
Int8Routines int8_routines_for() {
  return {RoutinesFor<std::int32_t, Isa>::word_table(), Isa::shifts_weights, finish_int8<Isa>};
}

}  // namespace lacuna::detail
