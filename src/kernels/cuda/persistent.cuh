// Hopper's pipeline for large, wide layers. One block stays on each processor and works through
// many tiles. Its last warpgroup only loads and the others only multiply, handing stages back and
// forth through barriers in shared memory, so loading runs on while a tile's sums are stored.
// It needs a stored table.
//
// `Product` supplies the shape of a stage, a `Loader` that fills one, `steps_for()` a mask of taps,
// and `run_tile()`, which multiplies those stages and stores the sums.

#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx_hopper.cuh"
#include "kernels/cuda/tile_io.cuh"

namespace lacuna::detail {

constexpr int loaders = 128;

/// A walk round the stages. Each has a barrier that opens when it is full, and one for empty.
template <class Product>
class StageRing {
 public:
  static constexpr int barrier_bytes = 2 * 8 * Product::stages;

  __device__ __forceinline__ StageRing(std::uint32_t stages, std::uint32_t barriers)
      : stages_(stages), barriers_(barriers) {}

  __device__ __forceinline__ std::uint32_t stage() const {
    return stages_ + index_ * Product::stage_bytes;
  }
  __device__ __forceinline__ std::uint32_t full() const { return barriers_ + 16 * index_; }
  __device__ __forceinline__ std::uint32_t empty() const { return full() + 8; }
  __device__ __forceinline__ void wait_until_full() const { ptx::wait_at(full(), lap_); }
  /// Passes at once on the first lap.
  __device__ __forceinline__ void wait_until_empty() const { ptx::wait_at(empty(), lap_ ^ 1); }

  /// Each multiplying warp says once that it has read a stage.
  static __device__ __forceinline__ void release(std::uint32_t empty) {
    if (threadIdx.x % 32 == 0) ptx::arrive(empty);
  }
  __device__ __forceinline__ void release() const { release(empty()); }

  __device__ __forceinline__ void advance() {
    if (++index_ < Product::stages) return;
    index_ = 0;
    lap_ ^= 1;
  }

 private:
  std::uint32_t stages_;
  std::uint32_t barriers_;
  std::uint32_t index_ = 0;
  std::uint32_t lap_ = 0;
};

template <class Product>
__device__ __forceinline__ void load_tiles(const ConvProblem& problem, int tiles,
                                           StageRing<Product> ring, std::int32_t* sources) {
  const Neighbors& neighbors = problem.neighbors;
  const unsigned thread = threadIdx.x - Product::threads;
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const TilePlace<Product> place(problem, tile);
    typename Product::Loader loader(problem, place, thread);
    for (int first_tap = 0; first_tap < neighbors.taps; first_tap += Neighbors::group) {
      ptx::sync_loaders<loaders>();
      copy_sources<Product, loaders>(neighbors, place.first_slot, first_tap, thread,
                                     ptx::shared_address(sources));
      const std::uint32_t taps = neighbors.tile_mask(place.first_slot, Product::rows, first_tap);
      ptx::wait_for_copies<0>();
      ptx::sync_loaders<loaders>();

      loader.start(taps, first_tap);
#pragma unroll 1
      for (int step = Product::steps_for(problem, taps); step > 0; --step) {
        ring.wait_until_empty();
        loader.load_next(ring.stage(), sources, ring.full());
        ptx::arrive_when_copied(ring.full());
        ring.advance();
      }
    }
  }
  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

template <class Product>
__device__ __forceinline__ void multiply_tiles(const ConvProblem& problem, int tiles,
                                               StageRing<Product> ring) {
  const Neighbors& neighbors = problem.neighbors;
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const TilePlace<Product> place(problem, tile);
    int steps = 0;
    for (int first_tap = 0; first_tap < neighbors.taps; first_tap += Neighbors::group) {
      steps += Product::steps_for(problem,
                                  neighbors.tile_mask(place.first_slot, Product::rows, first_tap));
    }
    Product::run_tile(problem, place, __shfl_sync(~0U, steps, 0), ring);
  }
}

template <class Product>
__global__ void __launch_bounds__(Product::threads + loaders, 1)
    persistent_kernel(const __grid_constant__ ConvProblem problem) {
  extern __shared__ __align__(swizzle_bytes) char shared[];
  char* const barriers = shared + Product::stages * Product::stage_bytes;
  const StageRing<Product> ring(ptx::shared_address(shared), ptx::shared_address(barriers));
  if (threadIdx.x == 0) {
    StageRing<Product> each = ring;
    for (int stage = 0; stage < Product::stages; ++stage, each.advance()) {
      ptx::init_barrier(each.full(), loaders);
      ptx::init_barrier(each.empty(), Product::threads / 32);
    }
  }
  __syncthreads();

  // The loaders hand most of their registers to the warps that hold the sums.
  constexpr int at_launch = 65536 / (Product::threads + loaders) / 8 * 8;
  constexpr int for_loaders = 72;
  constexpr int for_sums =
      (at_launch + (at_launch - for_loaders) * loaders / Product::threads) / 8 * 8;
  const int tiles = TilePlace<Product>::count(problem, problem.neighbors.rows.get());
  if (__shfl_sync(~0U, threadIdx.x >= Product::threads, 0)) {
    ptx::shrink_registers<for_loaders>();
    load_tiles<Product>(problem, tiles, ring,
                        reinterpret_cast<std::int32_t*>(barriers + ring.barrier_bytes));
  } else {
    ptx::grow_registers<for_sums>();
    multiply_tiles<Product>(problem, tiles, ring);
  }
}

template <class Product>
struct Persistent {
  static constexpr Tile tile{Product::rows, Product::channels, true, Product::has_packed_weights};

  static int launch(const ConvProblem& problem, int processors, cudaStream_t stream) {
    constexpr int bytes = Product::stages * Product::stage_bytes +
                          StageRing<Product>::barrier_bytes + Neighbors::group * Product::rows * 4;
    static_assert(bytes <= Product::shared_limit);
    const int tiles = TilePlace<Product>::count(problem, problem.neighbors.rows.bound);
    return launch_kernel<persistent_kernel<Product>>(
        problem, {smaller(tiles, processors), Product::threads + loaders, bytes, bytes}, stream);
  }
};

}  // namespace lacuna::detail
