#include "kernels/simd/int8_routines_for.hpp"

namespace lacuna::detail {
namespace {

/// One instruction multiplies 64 unsigned bytes by signed ones.
struct Isa {
  static constexpr int vector_bytes = 64;
  static constexpr int most_vectors = 4;
  static constexpr int rows_for(int vectors) { return smaller(24 / vectors, 12); }
  static constexpr bool shifts_weights = true;

  template <class Words>
  static LACUNA_INLINE Words dot(Words sums, std::int32_t word, Words weights) {
    // With the intrinsic, GCC copies the sums from register to register.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(Words{} + word));
    return sums;
  }
};

}  // namespace

Int8Routines vnni_int8_routines() { return int8_routines_for<Isa>(); }

}  // namespace lacuna::detail
