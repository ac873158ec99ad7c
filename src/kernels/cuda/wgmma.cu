// Hopper: each warpgroup multiplies 64-row blocks of a stage by all its filters, straight from
// shared memory, while its threads start the copies for a later stage.

#include "kernels/cuda/gather_gemm.cuh"
#include "kernels/cuda/ptx_hopper.cuh"

namespace lacuna::detail {
namespace {

template <class T, int warpgroups, int blocks, int columns, int stage_count, int resident,
          int in_flight = 0>
struct WarpgroupProduct {
  using Scalar = T;
  static constexpr int threads = 128 * warpgroups;
  static constexpr int row_blocks = blocks;
  static constexpr int rows = 64 * warpgroups * blocks;
  static constexpr int channels = columns;
  static constexpr int warp_channels = columns;
  static constexpr int stages = stage_count;
  static constexpr int blocks_per_processor = resident;
  static constexpr int products_in_flight = in_flight;
  static constexpr int instruction_chunks = 2;
  using Sums = float[blocks][columns / 2];

  static __device__ __forceinline__ int first_row(int block) {
    return (threadIdx.x / 128 * blocks + block) * 64 + threadIdx.x / 32 % 4 * 16;
  }
  static __device__ __forceinline__ int first_column() { return 0; }
  static __device__ __forceinline__ void publish() { ptx::publish_to_tensor_cores(); }

  template <class Work>
  static __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t stage,
                                                  const Work& meanwhile) {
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
    meanwhile();
    ptx::wait_for_products<in_flight>();
  }

  static __device__ __forceinline__ void drain(Sums& sums) {
    ptx::wait_for_products<0>();
#pragma unroll
    for (int i = 0; i < blocks * columns / 2; ++i)
      ptx::pin(sums[i / (columns / 2)][i % (columns / 2)]);
  }
};

template <class T>
const std::vector<TensorCoreKernel>& kernels_for() {
#ifdef LACUNA_SWEEP
  if constexpr (std::is_same_v<T, half>)
    return kernel_list<
#include LACUNA_SWEEP
        >();
  else
#endif
    // Warpgroups, 64-row blocks of each, channels, stages, resident blocks, products in flight.
    return kernel_list<WarpgroupProduct<T, 1, 1, 16, 3, 6>, WarpgroupProduct<T, 2, 1, 32, 3, 3>,
                       WarpgroupProduct<T, 2, 1, 64, 4, 2>, WarpgroupProduct<T, 2, 1, 128, 3, 2>>();
}

}  // namespace

const std::vector<TensorCoreKernel>& wgmma_kernels(ScalarType scalar) {
  if (scalar == ScalarType::f16) return kernels_for<half>();
  if (scalar == ScalarType::bf16) return kernels_for<bfloat16>();
  if (scalar == ScalarType::f32) return kernels_for<float>();
  return kernel_list<>();
}

}  // namespace lacuna::detail
