#include "kernels/simd/routines_for.hpp"

namespace lacuna::detail {
namespace {

/// 12 of the 16 registers hold sums.
struct Avx2 {
  static constexpr int vector_bytes = 32;
  static constexpr int most_vectors = 2;
  static constexpr int rows_for(int vectors) { return 12 / vectors; }
};

}  // namespace

LACUNA_DEFINE_SIMD_ROUTINES(avx2_routines, Avx2)

}  // namespace lacuna::detail
