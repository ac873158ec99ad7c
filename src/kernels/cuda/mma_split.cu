// The tiles of mma_sync.cu, with operands that are split as split_float.cuh says.

#include "kernels/cuda/lockstep.cuh"
#include "kernels/cuda/split_float.cuh"
#include "kernels/cuda/warp_product.cuh"

namespace lacuna::detail {
namespace {

template <int... shape>
struct SplitProduct : WarpProduct<float, shape...> {
  using Plain = WarpProduct<float, shape...>;

  static __device__ __forceinline__ void multiply(typename Plain::Sums& sums, std::uint32_t stage) {
    const int lane = threadIdx.x % 32;
    const std::uint32_t inputs = stage + Plain::first_row(0) * stage_row_bytes;
    const std::uint32_t filters = stage + (Plain::rows + Plain::first_column()) * stage_row_bytes;
#pragma unroll
    for (int chunk = 0; chunk < stage_chunks; chunk += 2) {
      std::uint32_t words[4];
      SplitFloats<4> a[Plain::row_blocks];
#pragma unroll
      for (int m = 0; m < Plain::row_blocks; ++m) {
        ptx::load_matrices(
            words, inputs + swizzled(lane % 16, chunk + lane / 16) + m * 16 * stage_row_bytes);
        a[m].assign(words);
      }
#pragma unroll
      for (int n = 0; n < Plain::warp_channels; n += 8) {
        if (n % 16 == 0) {
          ptx::load_matrices(words, filters +
                                        swizzled(lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2) +
                                        n * stage_row_bytes);
        }
        SplitFloats<2> b;
        b.assign(words + n % 16 / 4);
#pragma unroll
        for (int m = 0; m < Plain::row_blocks; ++m) multiply_split(&sums[m][n / 2], a[m], b);
      }
    }
  }
};

}  // namespace

// Warps down and across, 16-row blocks of each warp, channels, stages, resident blocks.
const std::vector<TensorCoreKernel>& mma_split_kernels(ScalarType scalar) {
  if (scalar != ScalarType::f32) return kernel_list<>();
  return kernel_list<Lockstep<SplitProduct<4, 1, 1, 16, 3>, 6>,
                     Lockstep<SplitProduct<4, 1, 2, 32, 3>, 3>,
                     Lockstep<SplitProduct<4, 1, 2, 64, 3>, 2>>();
}

}  // namespace lacuna::detail
