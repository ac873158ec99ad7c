// A layer whose input rows are one chunk of 16-bit values. A warp owns 32 slots and takes a quad of
// taps at a time. Each lane loads one tap of four rows, and that is already its part of the
// operands of mma.sync, so nothing passes through shared memory. A tap always shares an instruction
// with the rest of its quad, so a row's bits do not depend on its slot.

#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/tile_io.cuh"

namespace lacuna::detail {
namespace {

constexpr int warp_rows = RowTable::segment_rows;
constexpr int block_threads = 128;
constexpr int no_tap = -1;

/// Which of each eight rows, and of each eight filters, this lane loads.
__device__ __forceinline__ int lane_row() { return threadIdx.x % 32 / 4; }
__device__ __forceinline__ int lane_tap() { return threadIdx.x % 4; }

/// Tells the compiler that the whole warp agrees on a value.
template <class Value>
__device__ __forceinline__ Value uniform(Value value) {
  return __shfl_sync(~0U, value, 0);
}

template <class T, int columns>
struct QuadProduct {
  using Scalar = T;
  using Chunk = Pack<std::uint32_t, 4>;
  static constexpr int row_blocks = warp_rows / 16;
  static constexpr int warp_channels = columns;
  static __device__ __forceinline__ int first_column() { return 0; }

  const ConvProblem& problem;
  float sums[row_blocks][columns / 2] = {};

  /// `next(sources)` finds this lane's four input rows for the next quad, and returns that quad's
  /// first tap, or `no_tap`. It must not branch, so that it runs while the quad before is loading.
  template <class Next>
  __device__ __forceinline__ void add_quads(const Next& next) {
    const int taps = problem.neighbors.taps;
    Quad sources;
#pragma unroll 1
    for (int first_tap = next(sources); first_tap != no_tap;) {
      Chunk inputs[4];
      Chunk filters[columns / 8];
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        inputs[r] = gather_from_global(static_cast<const Chunk*>(problem.input), sources.values[r],
                                       chunk_bytes);
      }
      const int tap = first_tap + lane_tap();
#pragma unroll
      for (int n = 0; n < columns / 8; ++n) {
        const int filter = Layout<QuadProduct>::channel_of(8 * n + lane_row());
        const bool exists = tap < taps && filter < problem.out_channels;
        filters[n] = gather_from_global(static_cast<const Chunk*>(problem.weights),
                                        exists ? filter * taps + tap : not_found, chunk_bytes);
      }
      first_tap = next(sources);
      multiply(inputs, filters);
    }
  }

  __device__ __forceinline__ void multiply(const Chunk (&inputs)[4],
                                           const Chunk (&filters)[columns / 8]) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) {
        const std::uint32_t* const upper = inputs[2 * m].values + word;
        const std::uint32_t* const lower = inputs[2 * m + 1].values + word;
        const std::uint32_t rows[4] = {upper[0], lower[0], upper[1], lower[1]};
#pragma unroll
        for (int n = 0; n < columns / 8; ++n)
          ptx::multiply_16x8<T>(&sums[m][4 * n], rows, filters[n].values + word);
      }
    }
  }

  /// A lane takes four adjacent slots, and the warp skips the quads that it lacks.
  __device__ __forceinline__ void add_stored_table(std::int32_t first_slot) {
    const Neighbors& stored = problem.neighbors;
    const int lane = threadIdx.x % 32;
    for (int first_tap = 0; first_tap < stored.taps; first_tap += Neighbors::group) {
      const auto line = [&](unsigned tap, int slot) {
        return ptx::offset_by(stored.table + first_slot + slot, stored.pitch,
                              (first_tap + tap) * sizeof(std::int32_t));
      };
      std::uint32_t left = uniform(stored.tile_mask(first_slot, warp_rows, first_tap));
      if (left >> lane & 1) prefetch_to_l2(line(lane, 0));
      add_quads([&](Quad& sources) {
        const bool is_done = left == 0;
        const unsigned first = lowest_bit(left | 1U << 31) & ~3U;
        const auto* const own = as_global<Quad>(line(first + lane_tap(), 4 * lane_row()));
        sources = {{not_found, not_found, not_found, not_found}};
        if (left >> (first + lane_tap()) & 1) sources = *own;
        left &= ~(15U << first);
        return is_done ? no_tap : first_tap + static_cast<int>(first);
      });
    }
  }

  /// A lane takes every eighth row, so that one load of the warp reads adjacent rows.
  __device__ __forceinline__ void add_row_table(std::int32_t first_row) {
    const RowTable& table = problem.row_table;
    prefetch_segments(table, first_row, 1);
    const std::int64_t first_line = table.line(first_row, 0);
    const std::int64_t first_entry = first_line * 4 * warp_rows + threadIdx.x % 32;
    const auto add = [&](const auto* entries, const auto& row_of) {
      int taken = 0;
      add_quads([&](Quad& sources) {
        const int quad = smaller(taken, table.quad_count - 1);
        const auto* const own = entries + first_entry + quad * 4 * warp_rows;
#pragma unroll
        for (int r = 0; r < 4; ++r) sources.values[r] = row_of(quad, own[32 * r]);
        return taken++ == quad ? 4 * quad : no_tap;
      });
    };
    if (uniform(table.has_distances(first_row))) {
      const std::int32_t* const bases = table.bases[first_line].values + lane_tap();
      add(reinterpret_cast<const std::uint8_t*>(table.distances),
          [&](int quad, int distance) { return RowTable::add(bases[4 * quad], distance); });
    } else {
      add(table.quads->values, [](int /*quad*/, std::int32_t row) { return row; });
    }
  }
};

std::int32_t count_slots(const ConvProblem& problem) {
  return problem.row_table.quads != nullptr ? problem.row_table.rows : problem.neighbors.rows.bound;
}

template <class T, int columns>
__global__ void __launch_bounds__(block_threads, columns == 8 ? 8 : 5)
    quad_kernel(const __grid_constant__ ConvProblem problem) {
  await_previous_kernel();
  const RowTable& table = problem.row_table;
  const std::int32_t first_slot = uniform(blockIdx.x * block_threads + threadIdx.x);
  const std::int32_t slots = problem.neighbors.rows.get() - table.first_row;
  if (first_slot >= slots) return;

  QuadProduct<T, columns> product{problem};
  std::int32_t rows[4];
  const bool reads_row_table = table.quads != nullptr;
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    const std::int32_t slot =
        first_slot + (reads_row_table ? 8 * r + lane_row() : 4 * lane_row() + r);
    rows[r] = not_found;
    if (slot < slots)
      rows[r] = reads_row_table ? table.first_row + slot : problem.neighbors.output_row(slot);
  }
  if (reads_row_table) {
    product.add_row_table(first_slot);
  } else {
    product.add_stored_table(first_slot);
  }
  store_sums<QuadProduct<T, columns>>(problem, rows, 0, 0, product.sums);
}

template <class T, int columns>
struct Quads {
  static constexpr Tile tile{warp_rows, columns};

  static int launch(const ConvProblem& problem, int /*processors*/, cudaStream_t stream) {
    static_assert(RowTable::padding_rows % block_threads == 0, "no block passes a piece's end");
    return launch_kernel<quad_kernel<T, columns>, 0>(
        problem, {ceil_divide(count_slots(problem), block_threads), block_threads}, stream);
  }
};

template <class T>
const std::vector<TensorCoreKernel>& kernels_for() {
  return kernel_list<Quads<T, 8>, Quads<T, 16>, Quads<T, 32>>();
}

}  // namespace

const std::vector<TensorCoreKernel>& mma_narrow_kernels(ScalarType scalar) {
  return scalar == ScalarType::f16 ? kernels_for<half>() : kernels_for<bfloat16>();
}

}  // namespace lacuna::detail
