// The tiles of mma_sync.cu, with operands that are split as split_float.cuh says.

#include "kernels/cuda/lockstep.cuh"
#include "kernels/cuda/split_product.cuh"
#include "kernels/cuda/warp_product.cuh"

namespace lacuna::detail {
namespace {

template <int... shape>
struct SplitProduct : WarpProduct<float, shape...> {
  using Plain = WarpProduct<float, shape...>;

  static __device__ __forceinline__ void multiply(typename Plain::Sums& sums, std::uint32_t stage) {
    const auto load = [](std::uint32_t(&words)[4], std::uint32_t address) {
      ptx::load_matrices(words, address);
    };
    // Step by step, because the taps that share a stage depend on the tile.
#pragma unroll
    for (int chunk = 0; chunk < stage_chunks; chunk += 2)
      add_all_terms([&](auto& terms) { add_step_terms<Plain>(sums, stage, chunk, terms, load); });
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
