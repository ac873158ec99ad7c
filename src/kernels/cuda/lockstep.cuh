// One block for each tile, whose threads all load and all multiply, with a barrier between steps.
// Several blocks share a processor and hide one another's waits.

#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/tile_io.cuh"

namespace lacuna::detail {

/// Fills `sources` with the tile's input rows for up to 32 taps, and returns the taps in use.
template <class Product>
__device__ __forceinline__ std::uint32_t find_sources(const ConvProblem& problem,
                                                      std::int32_t first_slot, std::int32_t rows,
                                                      int first_tap, std::int32_t* sources,
                                                      std::uint32_t* scratch) {
  const Neighbors& neighbors = problem.neighbors;
  std::uint32_t used = 0;
  if (neighbors.table != nullptr) {
    // A large layer waits for bandwidth, and so copies only the lines that it uses. A small one
    // copies all, rather than wait for the mask first.
    std::uint32_t lines = ~0U >> larger(Neighbors::group - (neighbors.taps - first_tap), 0);
    if (rows >= (1 << 18)) {
      lines = with_partners<Product>(
          problem, neighbors.tile_mask(first_slot, Product::rows, first_tap), first_tap);
    }
    copy_sources<Product, Product::threads>(neighbors, first_slot, first_tap, lines, threadIdx.x,
                                            ptx::shared_address(sources));
    used = neighbors.tile_mask(first_slot, Product::rows, first_tap);
    ptx::wait_for_copies<0>();
  } else {
    constexpr int burst = 3;
    const int taps = smaller(+Neighbors::group, neighbors.taps - first_tap);
    for (int i = threadIdx.x; i < ceil_divide(taps, burst) * Product::rows; i += Product::threads) {
      const int row = i % Product::rows;
      const int tap = i / Product::rows * burst;
      std::int32_t found[burst] = {not_found, not_found, not_found};
      if (first_slot + row < rows)
        neighbors.look_up(first_slot + row, first_tap + tap, taps - tap, found);
#pragma unroll
      for (int t = 0; t < burst; ++t) {
        if (tap + t < taps) sources[(tap + t) * Product::rows + row] = found[t];
        if (found[t] != not_found) used |= 1U << (tap + t);
      }
    }
    used = __reduce_or_sync(~0U, used);
    if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = used;
    __syncthreads();
    for (int warp = 0; warp < Product::threads / 32; ++warp) used |= scratch[warp];
  }
  __syncthreads();
  used = with_partners<Product>(problem, used, first_tap);
  return __shfl_sync(~0U, used, 0);  // tells the compiler that the whole warp agrees
}

/// When a step starts its copies. A long asynchronous product hides them if they come after it.
enum class Copies { before, after };

template <class Product, int resident_blocks, Copies copies>
__global__ void __launch_bounds__(Product::threads, resident_blocks)
    lockstep_kernel(const __grid_constant__ ConvProblem problem) {
  constexpr int stage_bytes = Layout<Product>::stage_bytes;
  constexpr int lookahead = Product::stages - 1;
  extern __shared__ __align__(swizzle_bytes) char shared[];
  const std::uint32_t stages = ptx::shared_address(shared);
  auto* const sources = reinterpret_cast<std::int32_t*>(shared + Product::stages * stage_bytes);

  await_previous_kernel();
  const Neighbors& neighbors = problem.neighbors;
  TilePlace<Product> place(problem, blockIdx.x);
  const std::int32_t rows = neighbors.rows.get();
  if (place.first_slot >= rows) return;
  place.first_slot += neighbors.shift_of(place.first_slot);
  std::int32_t output_rows[Product::row_blocks * 2];
  find_output_rows<Product>(neighbors, place.first_slot, rows, output_rows);

  WarpSums<Product> sums = {};
  StageLoader<Product, Product::threads> loader(problem, place, threadIdx.x);
  for (int first_tap = 0; first_tap < neighbors.taps; first_tap += Neighbors::group) {
    if (first_tap > 0) __syncthreads();
    const std::uint32_t taps =
        find_sources<Product>(problem, place.first_slot, rows, first_tap, sources,
                              reinterpret_cast<std::uint32_t*>(shared));
    const int steps = steps_for<Product>(problem, taps);
    const auto load = [&](int step, int stage) {
      if (step < steps) loader.load_next(stages + stage * stage_bytes, sources);
      ptx::commit_copies();
    };
    loader.start(taps, first_tap);
#pragma unroll 1
    for (int step = 0; step < lookahead; ++step) load(step, step);

    int reading = 0;
    int writing = lookahead;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ptx::wait_for_copies<lookahead - 1>();
      Product::publish();
      __syncthreads();
      if (copies == Copies::before) load(step + lookahead, writing);
      Product::multiply(sums, stages + reading * stage_bytes);
      if (copies == Copies::after) load(step + lookahead, writing);
      Product::finish(sums);
      writing = reading;
      reading = reading + 1 == Product::stages ? 0 : reading + 1;
    }
  }
  store_sums<Product>(problem, output_rows, place.group, place.first_channel, sums);
}

template <class Product, int resident_blocks, Copies copies = Copies::before>
struct Lockstep {
  static constexpr Tile tile{Product::rows, Product::channels};

  static int launch(const ConvProblem& problem, int processors, cudaStream_t stream) {
    constexpr int most_bytes = Layout<Product>::shared_bytes(Neighbors::group);
    static_assert(most_bytes <= Product::shared_limit);
    const int tiles = TilePlace<Product>::count(problem, problem.neighbors.rows.bound);
    // Blocks that start early crowd onto the processors that are free first. If they are few and
    // long, that costs more than waiting for all.
    const std::int64_t filter_bytes =
        std::int64_t{problem.neighbors.taps} * problem.in_channels * size_of(problem.scalar);
    const bool is_chained = 2 * tiles > processors * resident_blocks || filter_bytes < 3072;
    return launch_kernel<lockstep_kernel<Product, resident_blocks, copies>, most_bytes>(
        problem,
        {tiles, Product::threads, Layout<Product>::shared_bytes(problem.neighbors.taps),
         is_chained},
        stream);
  }
};

}  // namespace lacuna::detail
