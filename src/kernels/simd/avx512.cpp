#include "kernels/simd/routines_for.hpp"

namespace lacuna::detail {
namespace {

/// 24 of the 32 registers hold sums. Past 12 rows their addresses no longer fit in registers.
struct Avx512 {
  static constexpr int vector_bytes = 64;
  static constexpr int most_vectors = 4;
  static constexpr int rows_for(int vectors) { return smaller(24 / vectors, 12); }
};

}  // namespace

LACUNA_DEFINE_SIMD_ROUTINES(avx512_routines, Avx512)

}  // namespace lacuna::detail
