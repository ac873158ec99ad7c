// Hopper: each warpgroup multiplies 64-row blocks of a stage by all its filters, straight from
// shared memory.

#include "kernels/cuda/filter_map.cuh"
#include "kernels/cuda/lockstep.cuh"
#include "kernels/cuda/persistent.cuh"
#include "kernels/cuda/warpgroup_shape.cuh"

namespace lacuna::detail {
namespace {

template <class T, int warpgroups, int blocks, int columns, int stage_count>
struct WarpgroupProduct : WarpgroupShape<T, warpgroups, blocks, columns, stage_count> {
  using Shape = WarpgroupShape<T, warpgroups, blocks, columns, stage_count>;
  using Sums = typename Shape::Sums;
  static constexpr int instruction_chunks = 2;

  /// Only starts the products.
  static __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t stage) {
    const std::uint32_t warpgroup = __shfl_sync(~0U, threadIdx.x / 128, 0);
    const std::uint64_t inputs =
        ptx::describe_rows(stage + warpgroup * (blocks * 64 * stage_row_bytes));
    const std::uint64_t filters = ptx::describe_rows(stage + Shape::rows * stage_row_bytes);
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

/// What the persistent pipeline needs besides.
template <class T, int... shape>
struct StreamedProduct : WarpgroupProduct<T, shape...> {
  using Product = WarpgroupProduct<T, shape...>;
  static constexpr bool has_packed_weights = false;
  static constexpr int stage_bytes = Layout<Product>::stage_bytes;

  static __device__ __forceinline__ int steps_for(const ConvProblem& problem, std::uint32_t taps) {
    return detail::steps_for<StreamedProduct>(problem, taps);
  }

  struct Problem : ConvProblem {
    CUtensorMap filters;
    bool has_map;
  };
  static Problem prepare(const ConvProblem& problem) {
    Problem prepared{problem, {}, false};
    prepared.has_map = map_filters(problem, Product::channels, prepared.filters);
    return prepared;
  }

  class Loader : public StageLoader<StreamedProduct, loaders> {
   public:
    static_assert(4 * Layout<Product>::run == filter_bundle);

    __device__ __forceinline__ Loader(const Problem& problem,
                                      const TilePlace<StreamedProduct>& place, unsigned thread)
        : StageLoader<StreamedProduct, loaders>(problem, place, thread),
          problem_(problem),
          first_filter_(place.group * problem.out_channels + place.first_channel) {}

    __device__ __forceinline__ void load_next(std::uint32_t stage, const std::int32_t* sources,
                                              std::uint32_t full) {
      if (problem_.has_map && threadIdx.x == Product::threads) {
        ptx::copy_box(stage + Layout<Product>::input_bytes, &problem_.filters,
                      this->filter_offset(), first_filter_ / filter_bundle,
                      Product::channels * stage_row_bytes, full);
      }
      StageLoader<StreamedProduct, loaders>::load_next(stage, sources, !problem_.has_map);
    }

   private:
    const Problem& problem_;
    int first_filter_;
  };

  static __device__ __forceinline__ void run_tile(const ConvProblem& problem,
                                                  const TilePlace<StreamedProduct>& place,
                                                  int steps, StageRing<StreamedProduct>& ring) {
    std::int32_t output_rows[Product::row_blocks * 2];
    find_output_rows<Product>(problem.neighbors, place.first_slot, problem.neighbors.rows.get(),
                              output_rows);
    WarpSums<Product> sums = {};
    // Narrow tiles wait for their inputs, and so give each stage back as soon as they can.
    constexpr bool overlaps_steps = Product::channels > 64;
    std::uint32_t previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ring.wait_until_full();
      Product::publish();
      Product::multiply(sums, ring.stage());
      ptx::wait_for_products<overlaps_steps ? 1 : 0>();
      if (!overlaps_steps) ring.release();
      if (overlaps_steps && step > 0) ring.release(previous);
      previous = ring.empty();
      ring.advance();
    }
    Product::finish(sums);
    if (overlaps_steps && steps > 0) ring.release(previous);
    store_sums<Product>(problem, output_rows, place.group, place.first_channel, sums);
  }
};

template <class T>
const std::vector<TensorCoreKernel>& kernels_for() {
  // Warpgroups, 64-row blocks of each, channels, stages; then the blocks that share a processor.
  // Of tiles that cost the same, the first is chosen.
  // clang-format off
  return kernel_list<Persistent<StreamedProduct<T, 2, 1, 256, 4>>,
                     Persistent<StreamedProduct<T, 2, 1, 192, 5>>,
                     Persistent<StreamedProduct<T, 2, 2, 160, 3>>,
                     Persistent<StreamedProduct<T, 2, 2, 128, 4>>,
                     Persistent<StreamedProduct<T, 2, 1, 128, 6>>,
                     Persistent<StreamedProduct<T, 2, 2, 96, 4>>,
                     Persistent<StreamedProduct<T, 2, 2, 64, 4>>,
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
  if (scalar == ScalarType::i8) return kernels_for<std::int8_t>();
  return kernel_list<>();
}

}  // namespace lacuna::detail
