#include "kernels/simd/int8_routines_for.hpp"

#include <arm_neon.h>

namespace lacuna::detail {
namespace {

/// Armv8.2's dot product of signed bytes.
struct Isa {
  static constexpr int vector_bytes = 16;
  static constexpr int most_vectors = 4;
  static constexpr int rows_for(int vectors) { return smaller(24 / vectors, 12); }
  static constexpr bool shifts_weights = false;

  template <class Words>
  static LACUNA_INLINE Words dot(Words sums, std::int32_t word, Words weights) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(weights), vreinterpretq_s8_s32(vdupq_n_s32(word)));
  }
};

}  // namespace

Int8Routines sdot_int8_routines() { return int8_routines_for<Isa>(); }

}  // namespace lacuna::detail
