#include "kernels/simd/int8_routines_for.hpp"

#include <immintrin.h>

namespace lacuna::detail {
namespace {

/// The input's signs move to the weights, since one factor must be unsigned. No value is -128, so
/// the sum of two products cannot saturate.
struct Isa {
  static constexpr int vector_bytes = 32;
  static constexpr int most_vectors = 2;
  static constexpr int rows_for(int vectors) { return 8 / vectors; }
  static constexpr bool shifts_weights = false;

  template <class Words>
  static LACUNA_INLINE Words dot(Words sums, std::int32_t word, Words weights) {
    const __m256i input = _mm256_set1_epi32(word);
    const __m256i pairs = _mm256_maddubs_epi16(
        _mm256_abs_epi8(input), _mm256_sign_epi8(reinterpret_cast<__m256i>(weights), input));
    return sums + reinterpret_cast<Words>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
};

}  // namespace

Int8Routines avx2_int8_routines() { return int8_routines_for<Isa>(); }

}  // namespace lacuna::detail
