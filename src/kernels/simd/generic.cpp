#include "kernels/simd/routines_for.hpp"

namespace lacuna::detail {
namespace {

/// Fits the 16 registers of SSE2, which has no fused multiply-add and so needs a temporary.
struct Generic {
  static constexpr int vector_bytes = 16;
  static constexpr int most_vectors = 2;
  static constexpr int rows_for(int vectors) { return vectors == 2 ? 6 : 8; }
};

}  // namespace

LACUNA_DEFINE_SIMD_ROUTINES(generic_routines, Generic)

}  // namespace lacuna::detail
