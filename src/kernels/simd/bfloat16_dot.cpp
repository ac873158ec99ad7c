#include "kernels/simd/routines_for.hpp"

namespace lacuna::detail {
namespace {

/// One instruction multiplies 16 pairs of bfloat16 by 16 others.
struct Isa {
  static constexpr int vector_bytes = 64;
  static constexpr int most_vectors = 4;
  static constexpr int rows_for(int vectors) { return smaller(24 / vectors, 12); }

  template <class Words>
  static LACUNA_INLINE Words dot(Words sums, std::int32_t word, Words weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(Words{} + word));
    return sums;
  }
};

}  // namespace

SimdRoutines<std::int32_t> bfloat16_dot_routines() {
  return RoutinesFor<std::int32_t, Isa>::word_table();
}

}  // namespace lacuna::detail
