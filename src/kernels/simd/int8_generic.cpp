#include "kernels/simd/int8_routines_for.hpp"

namespace lacuna::detail {
namespace {

/// Even and odd bytes are multiplied as int16. No value is -128, so the sum of two products fits.
struct Isa {
  static constexpr int vector_bytes = 16;
  static constexpr int most_vectors = 2;
  static constexpr int rows_for(int vectors) { return 8 / vectors; }
  static constexpr bool shifts_weights = false;

  using Halves = std::int16_t __attribute__((vector_size(vector_bytes)));

  template <class Words>
  static LACUNA_INLINE Words dot(Words sums, std::int32_t word, Words weights) {
    const auto x = reinterpret_cast<Halves>(Words{} + word);
    const auto w = reinterpret_cast<Halves>(weights);
    const auto pairs = reinterpret_cast<Words>((x << 8 >> 8) * (w << 8 >> 8) + (x >> 8) * (w >> 8));
    return sums + (pairs << 16 >> 16) + (pairs >> 16);
  }
};

}  // namespace

Int8Routines generic_int8_routines() { return int8_routines_for<Isa>(); }

}  // namespace lacuna::detail
