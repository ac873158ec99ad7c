// Hopper's sparse tensor cores, in the pipeline of persistent.cuh. Only the left operand can be
// 2:4, so the roles are swapped: a warpgroup multiplies one panel of filters by the gathered rows
// of some slots, and holds sums as [channel][slot]. A stage has 128 bytes of each input row, from
// one tap, and then the tile's panels. Wide layers wait for the L2 cache, so the gain comes from
// loading 9/16 of the weights' bytes.

#include "kernels/cuda/persistent.cuh"
#include "kernels/panels.hpp"

namespace lacuna::detail {
namespace {

template <class T, int warpgroups_down, int panels, int own_slots, int stage_count>
struct SparseProduct {
  using Scalar = T;
  static constexpr int threads = 128 * warpgroups_down * panels;
  static constexpr int rows = warpgroups_down * own_slots;
  static constexpr int channels = Panels::filters * panels;
  static constexpr int stages = stage_count;
  static constexpr int shared_limit = 227 * 1024;
  static constexpr bool has_packed_weights = true;
  static constexpr int panel_bytes = Panels::bytes(sizeof(T));
  static constexpr int input_bytes = rows * stage_row_bytes;
  static constexpr int stage_bytes = input_bytes + panels * panel_bytes;
  static_assert(Panels::depth_bytes == stage_row_bytes && stage_bytes % swizzle_bytes == 0);

  using Problem = ConvProblem;
  static const Problem& prepare(const ConvProblem& problem) { return problem; }

  static __device__ __forceinline__ int steps_for(const ConvProblem& problem, std::uint32_t taps) {
    return __popc(taps) * Panels::steps(problem.in_channels, sizeof(T));
  }

  class Loader {
   public:
    __device__ __forceinline__ Loader(const ConvProblem& problem,
                                      const TilePlace<SparseProduct>& place, unsigned thread)
        : thread_(thread),
          row_bytes_(problem.in_channels * sizeof(T)),
          steps_(Panels::steps(problem.in_channels, sizeof(T))),
          step_bytes_(ceil_divide(problem.out_channels, +Panels::filters) * panel_bytes),
          input_(static_cast<const char*>(problem.input)) {
      const std::uint32_t skipped = place.first_channel / Panels::filters * panel_bytes;
      weights_ = static_cast<const char*>(problem.weights) + skipped;
      copied_bytes_ = smaller<std::uint32_t>(step_bytes_ - skipped, panels * panel_bytes);
    }

    __device__ __forceinline__ void start(std::uint32_t taps, int first_tap) {
      taps_ = taps;
      first_tap_ = first_tap;
    }

    __device__ __forceinline__ void load_next(std::uint32_t stage, const std::int32_t* sources,
                                              std::uint32_t full) {
      const unsigned tap = lowest_bit(taps_);
      if (thread_ == 0) {
        ptx::copy_in_bulk(
            stage + input_bytes,
            ptx::offset_by(weights_, (first_tap_ + tap) * steps_ + step_, step_bytes_),
            copied_bytes_, full);
      }
      const unsigned column = thread_ % stage_chunks;
      const std::uint32_t offset = step_ * stage_row_bytes + column * chunk_bytes;
#pragma unroll
      for (int pass = 0; pass < rows; pass += loaders / stage_chunks * 4) {
        const int first = pass + thread_ / stage_chunks * 4;
        const auto four =
            *reinterpret_cast<const Pack<std::int32_t, 4>*>(sources + tap * rows + first);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          ptx::copy_chunk(stage + swizzled(first + i, column),
                          ptx::offset_by(input_ + offset, four.values[i], row_bytes_),
                          offset < row_bytes_ && four.values[i] >= 0);
        }
      }
      if (++step_ < steps_) return;
      step_ = 0;
      taps_ &= taps_ - 1;
    }

   private:
    unsigned thread_;
    std::uint32_t row_bytes_;
    std::uint32_t steps_;
    std::uint32_t step_bytes_;
    std::uint32_t copied_bytes_;
    const char* input_;
    const char* weights_;
    std::uint32_t taps_ = 0;  ///< those not yet loaded
    std::uint32_t step_ = 0;
    int first_tap_ = 0;
  };

  using Sums = SumOf<T>[2][own_slots / 2];

  static __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t inputs,
                                                  std::uint32_t panel) {
    constexpr int words = Panels::metadata_bytes(sizeof(T)) / 128 / 4;
    const auto metadata = *static_cast<const Pack<std::uint32_t, words>*>(
        __cvta_shared_to_generic(panel + Panels::value_bytes + threadIdx.x % 128 * words * 4));
    const std::uint64_t lines = ptx::describe_rows(panel);
    const std::uint64_t columns = ptx::describe_rows(inputs);
    constexpr int second = words / 2 - 1;
    ptx::begin_products();
#pragma unroll
    for (int block = 0; block < 2; ++block) {
      ptx::start_sparse_product<T, 0>(sums[block], lines + 4 * block, columns,
                                      metadata.values[block * words / 2]);
    }
#pragma unroll
    for (int block = 0; block < 2; ++block) {
      ptx::start_sparse_product<T, 1 - second>(sums[block], lines + 4 * block + 2, columns + 4,
                                               metadata.values[block * words / 2 + second]);
    }
    ptx::commit_products();
    // The products read the metadata's registers as they run. The other warpgroup fills the gap.
    ptx::wait_for_products<0>();
  }

  /// `held` has the output rows of slots `lane`, `lane + 32` and so on.
  static __device__ __forceinline__ void store(const ConvProblem& problem, Sums& sums,
                                               const std::int32_t (&held)[own_slots / 32],
                                               int warp_channel) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < own_slots; ++i) ptx::pin(sums[i % 2][i / 2]);
    const auto row_of = [&](int r) {
      return __shfl_sync(~0U, held[r / 8], r / 2 % 4 * 8 + lane % 4 * 2 + r % 2);
    };
    const auto sum_at = [&](int r, int c) { return sums[c / 2][r / 2 * 4 + r % 2 + c % 2 * 2]; };
    const int channel = warp_channel + lane / 4 * 4;
    using Epilogue = BlockEpilogue<T, own_slots / 4, 1, 4>;
    if (Epilogue::suits(problem)) return Epilogue(problem, 0, channel, 0).finish(row_of, sum_at);
#pragma unroll
    for (int r = 0; r < own_slots / 4; ++r) {
      const std::int32_t row = row_of(r);
      SumOf<T> values[4] = {sum_at(r, 0), sum_at(r, 1), sum_at(r, 2), sum_at(r, 3)};
      if (row != not_found) finish_sums<T, 1, 4>(problem, row, 0, channel, 0, values);
    }
  }

  static __device__ __forceinline__ void run_tile(const ConvProblem& problem,
                                                  const TilePlace<SparseProduct>& place, int steps,
                                                  StageRing<SparseProduct>& ring) {
    const Neighbors& neighbors = problem.neighbors;
    const std::uint32_t warpgroup = __shfl_sync(~0U, threadIdx.x / 128, 0);
    const int first = warpgroup / panels * own_slots;
    const int panel = warpgroup % panels;
    const int first_channel = place.first_channel + panel * Panels::filters;
    const int warp_channel = first_channel + threadIdx.x / 32 % 4 * 32;

    std::int32_t held[own_slots / 32];
#pragma unroll
    for (int i = 0; i < own_slots / 32; ++i) {
      const std::int32_t slot = place.first_slot + first + 32 * i + threadIdx.x % 32;
      held[i] = slot < neighbors.rows.get() ? neighbors.output_row(slot) : not_found;
    }
    Sums sums = {};
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ring.wait_until_full();
      ptx::publish_to_tensor_cores();
      // A panel past the last channel was not loaded, so the first stands in for it.
      multiply(sums, ring.stage() + first * stage_row_bytes,
               ring.stage() + input_bytes +
                   (first_channel < problem.out_channels ? panel : 0) * panel_bytes);
      ring.release();
      ring.advance();
    }
    store(problem, sums, held, warp_channel);
  }
};

template <class T>
const std::vector<TensorCoreKernel>& kernels_for() {
  // Warpgroups down, panels across, slots of each warpgroup, stages.
  // clang-format off
  return kernel_list<Persistent<SparseProduct<T, 1, 2, 128, 5>>,
                     Persistent<SparseProduct<T, 2, 1, 128, 4>>,
                     Persistent<SparseProduct<T, 1, 2, 64, 7>>,
                     Persistent<SparseProduct<T, 2, 1, 64, 8>>,
                     Persistent<SparseProduct<T, 2, 1, 32, 8>>>();
  // clang-format on
}

}  // namespace

const std::vector<TensorCoreKernel>& wgmma_sparse_kernels(ScalarType scalar) {
  if (scalar == ScalarType::f16) return kernels_for<half>();
  if (scalar == ScalarType::bf16) return kernels_for<bfloat16>();
  if (scalar == ScalarType::i8) return kernels_for<std::int8_t>();
  return kernel_list<>();
}

}  // namespace lacuna::detail
