// Hopper, which can transpose 16-bit operands as it reads them. Each side of a stage is cut into
// panels of 64 channels, whose lines of 128 bytes are swizzled as in the forward kernel.

#include "kernels/cuda/gradient.cuh"
#include "kernels/cuda/ptx_hopper.cuh"

namespace lacuna::detail {
namespace {

template <class T, int warpgroups, int blocks, int columns, int pairs, int stage_count>
struct WarpgroupGradient {
  using Scalar = T;
  static constexpr int threads = 128 * warpgroups;
  static constexpr int outputs = 64 * warpgroups * blocks;
  static constexpr int inputs = columns;
  static constexpr int depth = pairs;
  static constexpr int stages = stage_count;
  /// A large tile has its processor to itself, so no other block fills the gap between its stages.
  static constexpr int pending = outputs * inputs > 128 * 128 ? 1 : 0;
  static constexpr int shared_limit = 227 * 1024;
  static constexpr int row_blocks = blocks;
  static constexpr int warp_inputs = columns;
  using Sums = float[blocks][columns / 2];

  static constexpr int line_bytes = 128;
  static constexpr int panel_bytes = depth * line_bytes;
  static constexpr int upstream_bytes = outputs / 64 * panel_bytes;
  static constexpr int stage_bytes = upstream_bytes + inputs / 64 * panel_bytes;

  /// Eight lanes fill a line, so `chunk` counts whole panels.
  template <int channels>
  static __device__ __forceinline__ std::uint32_t offset(int pair, int lane, int chunk) {
    return chunk / 8 * panel_bytes + pair * line_bytes + (lane ^ (pair & 7)) * chunk_bytes;
  }

  static __device__ __forceinline__ int first_output(int block) {
    return (threadIdx.x / 128 * blocks + block) * 64 + threadIdx.x / 32 % 4 * 16;
  }
  static __device__ __forceinline__ int first_input() { return 0; }
  static __device__ __forceinline__ void publish() { ptx::publish_to_tensor_cores(); }

  /// The tile of 192 takes the widths that fit no other, and so is often far from full. The choice
  /// stays outside the loop, where it would cost more than it saves.
  template <class Reduce>
  static __device__ __forceinline__ void with_width(int inputs_left, const Reduce& reduce) {
    const auto run = [&](auto width) {
      reduce(width);
      if constexpr (pending > 0) ptx::wait_for_products<0>();
    };
    if constexpr (columns == 192) {
      const int needed = __shfl_sync(~0U, inputs_left, 0);
      if (needed <= 96) return run(Width<96>());
      if (needed <= 160) return run(Width<160>());
    }
    run(Width<columns>());
  }

  template <int width, class Load>
  static __device__ __forceinline__ void multiply(Sums& sums, Width<width> /*width*/,
                                                  std::uint32_t stage, const Load& load_ahead) {
    const std::uint32_t warpgroup = __shfl_sync(~0U, threadIdx.x / 128, 0);
    const std::uint64_t upstream =
        ptx::describe_rows(stage + warpgroup * (blocks * panel_bytes), panel_bytes);
    const std::uint64_t input = ptx::describe_rows(stage + upstream_bytes, panel_bytes);
    ptx::begin_products();
    // A descriptor counts its address in chunks.
#pragma unroll
    for (int pair = 0; pair < depth; pair += 16) {
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        ptx::start_product<T, true>(
            reinterpret_cast<float(&)[width / 2]>(sums[block]),
            upstream + (block * panel_bytes + pair * line_bytes) / chunk_bytes,
            input + pair * line_bytes / chunk_bytes);
      }
    }
    ptx::commit_products();
    load_ahead();
    ptx::wait_for_products<pending>();
  }

  static __device__ __forceinline__ bool finish(Sums& sums, char* /*shared*/) {
#pragma unroll
    for (int i = 0; i < blocks * columns / 2; ++i)
      ptx::pin(sums[i / (columns / 2)][i % (columns / 2)]);
    return true;
  }
};

template <class T>
const std::vector<GradientKernel>& kernels_for() {
  // Warpgroups, 64-channel blocks of each, input channels, pairs, stages; then the blocks that
  // share a processor.
  // clang-format off
  return gradient_list<Gradient<WarpgroupGradient<T, 1, 1, 64, 64, 3>, 4>,
                       Gradient<WarpgroupGradient<T, 1, 1, 128, 32, 4>, 4>,
                       Gradient<WarpgroupGradient<T, 1, 2, 64, 32, 4>, 4>,
                       Gradient<WarpgroupGradient<T, 2, 1, 128, 64, 3>, 2>,
                       Gradient<WarpgroupGradient<T, 2, 1, 256, 64, 4>, 1>,
                       Gradient<WarpgroupGradient<T, 3, 1, 192, 48, 6>, 1>>();
  // clang-format on
}

}  // namespace

const std::vector<GradientKernel>& wgmma_gradients(ScalarType scalar) {
  if (scalar == ScalarType::f16) return kernels_for<half>();
  if (scalar == ScalarType::bf16) return kernels_for<bfloat16>();
  return gradient_list<>();
}

}  // namespace lacuna::detail
