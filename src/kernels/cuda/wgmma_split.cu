// Hopper's form of split_float.cuh. The weights are split beforehand, and a warpgroup splits its
// rows on their way from shared memory to registers. A tap fills whole stages, and each stage's
// products start from zero.

#include "kernels/cuda/lockstep.cuh"
#include "kernels/cuda/ptx_hopper.cuh"
#include "kernels/cuda/split_float.cuh"

namespace lacuna::detail {
namespace {

template <int warpgroups, int blocks, int columns, int stage_count>
struct SplitProduct {
  using Scalar = float;
  static constexpr int threads = 128 * warpgroups;
  static constexpr int row_blocks = blocks;
  static constexpr int rows = 64 * warpgroups * blocks;
  static constexpr int channels = columns;
  static constexpr int warp_channels = columns;
  static constexpr int stages = stage_count;
  static constexpr int shared_limit = 227 * 1024;
  static constexpr int instruction_chunks = stage_chunks;
  static constexpr int weight_arrays = 2;
  using Sums = float[blocks][columns / 2];

  static __device__ __forceinline__ int first_row(int block) {
    return (threadIdx.x / 128 * blocks + block) * 64 + threadIdx.x / 32 % 4 * 16;
  }
  static __device__ __forceinline__ int first_column() { return 0; }
  static __device__ __forceinline__ void publish() { ptx::publish_to_tensor_cores(); }
  static __device__ __forceinline__ void finish(Sums& /*sums*/) {}

  static __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t stage) {
    constexpr int steps = stage_chunks / 2;
    const int lane = threadIdx.x % 32;
    // A descriptor counts its address in chunks.
    const std::uint64_t high = ptx::describe_rows(stage + rows * stage_row_bytes);
    const std::uint64_t low = high + columns * stage_chunks;
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      SplitFloats<4> a[steps];
#pragma unroll
      for (int k = 0; k < steps; ++k) {
        std::uint32_t words[4];
        ptx::load_matrices(words,
                           stage + swizzled(first_row(block) + lane % 16, 2 * k + lane / 16));
        a[k].assign(words);
      }
      float products[columns / 2];
      ptx::begin_products();
      // The small terms come first, while there is little to round.
      ptx::start_register_product<false>(products, a[0].low, high);
#pragma unroll
      for (int k = 1; k < steps; ++k)
        ptx::start_register_product<true>(products, a[k].low, high + 2 * k);
#pragma unroll
      for (int k = 0; k < steps; ++k)
        ptx::start_register_product<true>(products, a[k].high, low + 2 * k);
#pragma unroll
      for (int k = 0; k < steps; ++k)
        ptx::start_register_product<true>(products, a[k].high, high + 2 * k);
      ptx::commit_products();
      ptx::wait_for_products<0>();
#pragma unroll
      for (int i = 0; i < columns / 2; ++i) {
        ptx::pin(products[i]);
        sums[block][i] += products[i];
      }
    }
  }
};

struct Weights {
  const std::uint32_t* whole;
  std::uint32_t* parts;
  std::int64_t count;
};

constexpr int split_threads = 256;

__global__ void split_kernel(const Weights weights) {
  await_previous_kernel();
  const std::int64_t i = std::int64_t{blockIdx.x} * split_threads + threadIdx.x;
  if (i >= weights.count) return;
  SplitFloats<1> split;
  split.assign(weights.whole + i);
  weights.parts[i] = split.high[0];
  weights.parts[weights.count + i] = split.low[0];
}

}  // namespace

int split_weights(const float* weights, std::int64_t count, float* parts, cudaStream_t stream) {
  const Weights all{reinterpret_cast<const std::uint32_t*>(weights),
                    reinterpret_cast<std::uint32_t*>(parts), count};
  return launch_kernel<split_kernel, 0>(
      all, {static_cast<int>(ceil_divide(count, split_threads)), split_threads}, stream);
}

// Warpgroups, 64-row blocks of each, channels, stages; then the blocks that share a processor.
const std::vector<TensorCoreKernel>& wgmma_split_kernels(ScalarType scalar) {
  if (scalar != ScalarType::f32) return kernel_list<>();
  return kernel_list<Lockstep<SplitProduct<1, 1, 128, 2>, 2>,
                     Lockstep<SplitProduct<1, 1, 96, 2>, 3>, Lockstep<SplitProduct<1, 1, 64, 2>, 4>,
                     Lockstep<SplitProduct<1, 1, 32, 3>, 4>>();
}

}  // namespace lacuna::detail
