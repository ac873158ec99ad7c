// Hopper: each warpgroup multiplies 64-row blocks of a stage by all its filters, straight from
// shared memory.

#include "kernels/cuda/lockstep.cuh"
#include "kernels/cuda/persistent.cuh"
#include "kernels/cuda/ptx_hopper.cuh"

namespace lacuna::detail {
namespace {

template <class T, int warpgroups, int blocks, int columns, int stage_count>
struct WarpgroupProduct {
  using Scalar = T;
  static constexpr int threads = 128 * warpgroups;
  static constexpr int row_blocks = blocks;
  static constexpr int rows = 64 * warpgroups * blocks;
  static constexpr int channels = columns;
  static constexpr int warp_channels = columns;
  static constexpr int stages = stage_count;
  static constexpr int shared_limit = 227 * 1024;
  static constexpr int instruction_chunks = 2;
  using Sums = float[blocks][columns / 2];

  static __device__ __forceinline__ int first_row(int block) {
    return (threadIdx.x / 128 * blocks + block) * 64 + threadIdx.x / 32 % 4 * 16;
  }
  static __device__ __forceinline__ int first_column() { return 0; }
  static __device__ __forceinline__ void publish() { ptx::publish_to_tensor_cores(); }

  /// Only starts the products.
  static __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t stage) {
    const std::uint32_t warpgroup = __shfl_sync(~0U, threadIdx.x / 128, 0);
    const std::uint64_t inputs =
        ptx::describe_rows(stage + warpgroup * (blocks * 64 * stage_row_bytes));
    const std::uint64_t filters = ptx::describe_rows(stage + rows * stage_row_bytes);
    ptx::begin_products();
    // A descriptor counts its address in chunks.
#pragma unroll
    for (int chunk = 0; chunk < stage_chunks; chunk += instruction_chunks) {
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        ptx::start_product<T>(sums[block], inputs + block * 64 * stage_chunks + chunk,
                              filters + chunk);
      }
    }
    ptx::commit_products();
  }

  static __device__ __forceinline__ void finish(Sums& sums) {
    ptx::wait_for_products<0>();
#pragma unroll
    for (int i = 0; i < blocks * columns / 2; ++i)
      ptx::pin(sums[i / (columns / 2)][i % (columns / 2)]);
  }
};

template <class T>
const std::vector<TensorCoreKernel>& kernels_for() {
  // Warpgroups, 64-row blocks of each, channels, stages; then the blocks that share a processor.
  // Of tiles that cost the same, the first is chosen.
  // clang-format off
  return kernel_list<Persistent<WarpgroupProduct<T, 2, 1, 256, 4>>,
                     Persistent<WarpgroupProduct<T, 2, 1, 192, 5>>,
                     Persistent<WarpgroupProduct<T, 2, 2, 128, 4>>,
                     Persistent<WarpgroupProduct<T, 2, 1, 128, 6>>,
                     Persistent<WarpgroupProduct<T, 2, 2, 96, 4>>,
                     Persistent<WarpgroupProduct<T, 2, 2, 64, 4>>,
                     Lockstep<WarpgroupProduct<T, 2, 1, 128, 3>, 2, Copies::after>,
                     Lockstep<WarpgroupProduct<T, 1, 1, 128, 4>, 2, Copies::after>,
                     Lockstep<WarpgroupProduct<T, 2, 2, 64, 2>, 2>,
                     Lockstep<WarpgroupProduct<T, 1, 1, 64, 3>, 4>,
                     Lockstep<WarpgroupProduct<T, 1, 2, 32, 2>, 4>,
                     Lockstep<WarpgroupProduct<T, 1, 2, 16, 2>, 4>>();
  // clang-format on
}

}  // namespace

const std::vector<TensorCoreKernel>& wgmma_kernels(ScalarType scalar) {
  if (scalar == ScalarType::f16) return kernels_for<half>();
  if (scalar == ScalarType::bf16) return kernels_for<bfloat16>();
  if (scalar == ScalarType::f32) return kernels_for<float>();
  return kernel_list<>();
}

}  // namespace lacuna::detail
