// The tiles of mma_sync_gradient.cu, with operands that are split as split_float.cuh says.

#include "kernels/cuda/split_float.cuh"
#include "kernels/cuda/warp_gradient.cuh"

namespace lacuna::detail {
namespace {

template <int... shape>
struct SplitGradient : WarpGradient<float, shape...> {
  using Plain = WarpGradient<float, shape...>;

  template <class Load>
  static __device__ __forceinline__ void multiply(typename Plain::Sums& sums,
                                                  Width<Plain::inputs> /*width*/,
                                                  std::uint32_t stage, const Load& load_ahead) {
    load_ahead();
    add_all_terms([&](auto& terms) { add_terms(sums, stage, terms); });
  }

  template <class Terms>
  static __device__ __forceinline__ void add_terms(typename Plain::Sums& sums, std::uint32_t stage,
                                                   Terms& terms) {
    constexpr int line_bytes = Plain::line_bytes;
    constexpr int own_depth = Plain::depth / Plain::layers;
    const std::uint32_t own = stage + (Plain::layer() * own_depth + threadIdx.x % 4) * line_bytes +
                              threadIdx.x % 32 / 4 * 4;
    const std::uint32_t upstream = own + Plain::first_output(0) * 4;
    const std::uint32_t input = own + Plain::upstream_bytes + Plain::first_input() * 4;
#pragma unroll Terms::unrolled_steps
    for (int k = 0; k < own_depth; k += 8) {
      std::uint32_t words[4];
      typename Terms::template Operand<4> a[Plain::row_blocks];
#pragma unroll
      for (int m = 0; m < Plain::row_blocks; ++m) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          ptx::load_word(words[i],
                         upstream + (k + i / 2 * 4) * line_bytes + (m * 16 + i % 2 * 8) * 4);
        terms.take(a[m], words);
      }
#pragma unroll
      for (int n = 0; n < Plain::warp_inputs; n += 8) {
#pragma unroll
        for (int i = 0; i < 2; ++i)
          ptx::load_word(words[i], input + (k + i * 4) * line_bytes + n * 4);
        typename Terms::template Operand<2> b;
        terms.take(b, words);
#pragma unroll
        for (int m = 0; m < Plain::row_blocks; ++m) Terms::multiply(&sums[m][n / 2], a[m], b);
      }
    }
  }
};

}  // namespace

// Side, warps down and across, bytes of depth, stages; then the blocks that share a processor.
const std::vector<GradientKernel>& mma_split_gradients(ScalarType scalar) {
  if (scalar != ScalarType::f32) return gradient_list<>();
  return gradient_list<Gradient<SplitGradient<16, 1, 1, 256, 3>, 5>,
                       Gradient<SplitGradient<32, 1, 1, 128, 4>, 4>,
                       Gradient<SplitGradient<64, 1, 1, 128, 4>, 2>>();
}

}  // namespace lacuna::detail
