// Hopper's form of split_float.cuh. The weights are split beforehand, and a warpgroup splits its
// rows on their way from shared memory to registers. A tap fills whole stages, and each stage's
// products start from zero.

#include "kernels/cuda/lockstep.cuh"
#include "kernels/cuda/split_product.cuh"
#include "kernels/cuda/warpgroup_shape.cuh"

namespace lacuna::detail {
namespace {

/// A weight's parts, with what they lose in the bits that tensor cores ignore.
struct StoredWeight {
  std::uint32_t high;
  std::uint32_t low;

  static __device__ __forceinline__ StoredWeight of(const FloatParts& parts) {
    if (!parts.has_lost_bits()) return {__float_as_uint(parts.high), __float_as_uint(parts.low)};
    const std::uint32_t lost = __float_as_uint(parts.rest);
    return {__float_as_uint(parts.high) | (lost >> 12 & 0x7feU),
            lost & (0x80000000U | beyond_tf32)};
  }

  [[nodiscard]] __device__ __forceinline__ float whole() const {
    return __uint_as_float(high & ~beyond_tf32) + __uint_as_float(low | (high & 0x7feU) << 12);
  }
};

/// If what this many filters put in a stage has lost bits, the last bit of its first high part is
/// set.
constexpr int marked_filters = 32;

template <int columns, int stage_count>
struct SplitProduct : WarpgroupShape<float, 1, 1, columns, stage_count> {
  using Shape = WarpgroupShape<float, 1, 1, columns, stage_count>;
  using Sums = typename Shape::Sums;
  static constexpr int instruction_chunks = stage_chunks;
  static constexpr int weight_arrays = 2;

  static __device__ __forceinline__ void finish(Sums& /*sums*/) {}

  static __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t stage) {
    constexpr int steps = stage_chunks / 2;
    const int lane = threadIdx.x % 32;
    const std::uint32_t filters = stage + Shape::rows * stage_row_bytes;
    // A descriptor counts its address in chunks.
    const std::uint64_t high = ptx::describe_rows(filters);
    const std::uint64_t low = high + columns * stage_chunks;
    MainTerms main;
    SplitFloats<4> a[steps];
#pragma unroll
    for (int k = 0; k < steps; ++k) {
      std::uint32_t words[4];
      ptx::load_matrices(words,
                         stage + swizzled(Shape::first_row(0) + lane % 16, 2 * k + lane / 16));
      main.take(a[k], words);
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

    std::uint32_t mark = 0;
    if (lane < columns / marked_filters)
      ptx::load_word(mark, filters + lane * marked_filters * stage_row_bytes);
    const bool has_lost_bits = __any_sync(~0U, main.has_lost_bits() || (mark & 1U) != 0);
    ptx::wait_for_products<0>();
#pragma unroll
    for (int i = 0; i < columns / 2; ++i) {
      ptx::pin(products[i]);
      sums[0][i] += products[i];
    }
    if (has_lost_bits) add_lost_terms(sums, stage);
  }

  static __device__ __forceinline__ void add_lost_terms(Sums& sums, std::uint32_t stage) {
    const auto load = [](std::uint32_t(&words)[4], std::uint32_t address) {
      std::uint32_t low[4];
      ptx::load_matrices(words, address);
      ptx::load_matrices(low, address + columns * stage_row_bytes);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        words[i] = __float_as_uint(StoredWeight{words[i], low[i]}.whole());
    };
    LostTerms lost;
#pragma unroll 1
    for (int chunk = 0; chunk < stage_chunks; chunk += 2)
      add_step_terms<Shape>(sums, stage, chunk, lost, load);
  }
};

using Chunk = Pack<std::uint32_t, chunk_bytes / 4>;

struct Weights {
  const Chunk* whole;
  Chunk* parts;
  int groups;
  int filters;  ///< of a group
  int taps;
  int tap_chunks;
};

constexpr int split_threads = marked_filters * stage_chunks;

/// A block takes what `marked_filters` put in one stage.
__global__ void __launch_bounds__(split_threads) split_kernel(const Weights weights) {
  await_previous_kernel();
  const unsigned tap_stages = ceil_divide(weights.tap_chunks, stage_chunks);
  const unsigned bundles = ceil_divide(weights.filters, marked_filters);
  const unsigned line = blockIdx.x / tap_stages;
  const unsigned bundle = line / weights.taps;
  const int chunk = blockIdx.x % tap_stages * stage_chunks + threadIdx.x % stage_chunks;
  const int filter = bundle % bundles * marked_filters + threadIdx.x / stage_chunks;
  const bool exists = chunk < weights.tap_chunks && filter < weights.filters;
  const std::int64_t filter_chunks = weights.taps * weights.tap_chunks;
  const std::int64_t i = (bundle / bundles * weights.filters + filter) * filter_chunks +
                         line % weights.taps * weights.tap_chunks + chunk;

  const Chunk whole = exists ? weights.whole[i] : Chunk{};
  Chunk high;
  Chunk low;
  bool has_lost_bits = false;
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const FloatParts parts(whole.values[j]);
    const auto stored = StoredWeight::of(parts);
    high.values[j] = stored.high;
    low.values[j] = stored.low;
    has_lost_bits |= parts.has_lost_bits();
  }
  if (__syncthreads_or(has_lost_bits) != 0 && threadIdx.x == 0) high.values[0] |= 1U;
  if (!exists) return;
  weights.parts[i] = high;
  weights.parts[weights.groups * weights.filters * filter_chunks + i] = low;
}

}  // namespace

int split_weights(const ConvProblem& problem, float* parts, cudaStream_t stream) {
  const Weights all{static_cast<const Chunk*>(problem.weights),
                    reinterpret_cast<Chunk*>(parts),
                    problem.groups,
                    problem.out_channels,
                    problem.neighbors.taps,
                    problem.in_channels * 4 / chunk_bytes};
  const int blocks = all.groups * ceil_divide(all.filters, marked_filters) * all.taps *
                     ceil_divide(all.tap_chunks, stage_chunks);
  return launch_kernel<split_kernel, 0>(all, {blocks, split_threads}, stream);
}

// Channels, stages; then the blocks that share a processor.
const std::vector<TensorCoreKernel>& wgmma_split_kernels(ScalarType scalar) {
  if (scalar != ScalarType::f32) return kernel_list<>();
  return kernel_list<Lockstep<SplitProduct<128, 2>, 2>, Lockstep<SplitProduct<96, 2>, 3>,
                     Lockstep<SplitProduct<64, 2>, 4>, Lockstep<SplitProduct<32, 3>, 4>>();
}

}  // namespace lacuna::detail
