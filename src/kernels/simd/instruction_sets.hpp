#pragma once

#include "kernels/simd/routines.hpp"

#include <tuple>

namespace lacuna::detail {

/// The inner loops of one family of CPU kernels, for every scalar.
struct InstructionSet {
  std::tuple<SimdRoutines<double>, SimdRoutines<float>, SimdRoutines<half>, SimdRoutines<bfloat16>>
      floating;
  Int8Routines int8;

  template <class T>
  [[nodiscard]] const SimdRoutines<T>& routines() const {
    return std::get<SimdRoutines<T>>(floating);
  }
};

/// Each is null if the build or the CPU lacks those instructions.
const InstructionSet* generic_instructions();
const InstructionSet* avx2_instructions();
const InstructionSet* avx512_instructions();
const SimdRoutines<std::int32_t>* bfloat16_dot_instructions();
const SimdRoutines<std::int32_t>* bfloat16_amx_instructions();

}  // namespace lacuna::detail
