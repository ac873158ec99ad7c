// Hopper's pipeline for large, wide layers. One block stays on each processor and works through
// many tiles. Its last warpgroup only loads and the others only multiply, handing stages back and
// forth through barriers in shared memory, so loading runs on while a tile's sums are stored.
// It needs a stored table.
//
// `Product` supplies the shape of a stage, the `Problem` that `prepare()` makes, a `Loader` that
// fills one, `steps_for()` a mask of taps, and `run_tile()`, which multiplies those stages and
// stores the sums.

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

  /// Says that a stage has been read. One thread speaks for a warp's products, but each speaks for
  /// the metadata of packed weights, which it loads itself.
  static constexpr int threads_per_release = Product::has_packed_weights ? 1 : 32;
  static __device__ __forceinline__ void release(std::uint32_t empty) {
    if (threadIdx.x % threads_per_release == 0) ptx::arrive(empty);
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

/// The table comes to shared memory this many taps at a time, while the batch before is in use.
constexpr int batch_taps = Neighbors::group / 2;

/// Walks through the batches of taps of one block's tiles. Whole warps call it.
template <class Product>
class BatchWalk {
 public:
  __device__ __forceinline__ explicit BatchWalk(const ConvProblem& problem)
      : problem_(problem),
        end_(TilePlace<Product>::count(problem, problem.neighbors.rows.get())),
        later_(find(2)) {
    const Found first = find(0);
    const Found second = find(1);
    slot_ = first.slot + first.shift;
    next_slot_ = second.slot + second.shift;
    word_ = mask_word(slot_, 0);
    next_word_ = mask_word(next_slot_, 0);
  }

  /// Were this to test `slot_`, nvcc would not see that all lanes agree, and slow the products
  /// down.
  __device__ __forceinline__ bool is_done() const { return tile_in(round_) >= end_; }

  __device__ __forceinline__ std::int32_t first_slot() const { return slot_; }
  __device__ __forceinline__ int first_tap() const { return first_tap_; }
  __device__ __forceinline__ std::uint32_t taps() const {
    return __reduce_or_sync(~0U, word_) >> first_tap_ % Neighbors::group & ((1U << batch_taps) - 1);
  }
  __device__ __forceinline__ TilePlace<Product> place() const {
    TilePlace<Product> place(problem_, tile_in(round_));
    place.first_slot = slot_;
    return place;
  }

  __device__ __forceinline__ void advance() {
    first_tap_ += batch_taps;
    if (first_tap_ >= problem_.neighbors.taps) {
      first_tap_ = 0;
      slot_ = next_slot_;
      word_ = next_word_;
      next_slot_ = later_.slot + later_.shift;
      next_word_ = mask_word(next_slot_, 0);
      later_ = find(++round_ + 2);
    } else if (first_tap_ % Neighbors::group == 0) {
      word_ = mask_word(slot_, first_tap_);
    }
  }

 private:
  static constexpr std::int32_t no_slot = -1;

  /// A tile's first slot is their sum.
  struct Found {
    std::int32_t slot;
    std::int32_t shift;
  };

  /// A schedule's tiles get lighter, so some rounds deal them to the blocks backwards. The last
  /// does, which spares the blocks that began with the heaviest.
  __device__ __forceinline__ int tile_in(int round) const {
    const int blocks = gridDim.x;
    const bool is_last = round > 0 && (round + 1) * blocks >= end_;
    const bool is_backwards =
        problem_.neighbors.schedule != nullptr && (((round + 1) & 2) != 0 || is_last);
    return round * blocks + (is_backwards ? blocks - 1 - blockIdx.x : blockIdx.x);
  }

  __device__ __forceinline__ Found find(int round) const {
    const int tile = tile_in(round);
    if (tile >= end_) return {no_slot, 0};
    const std::int32_t slot = TilePlace<Product>(problem_, tile).first_slot;
    return {slot, problem_.neighbors.shift_of(slot)};
  }

  /// Each lane reads one.
  __device__ __forceinline__ std::uint32_t mask_word(std::int32_t slot, int first_tap) const {
    constexpr int group = Neighbors::group;
    const int offset = threadIdx.x % 32 * group;
    if (slot == no_slot || offset >= Product::rows) return 0;
    return problem_.neighbors.tile_mask(slot + offset, group, first_tap);
  }

  const ConvProblem& problem_;

  int end_;
  int round_ = 0;
  int first_tap_ = 0;
  // The schedule is read two tiles ahead and the masks one, so that nobody waits for them.
  Found later_;
  std::int32_t slot_;
  std::int32_t next_slot_;
  std::uint32_t word_;
  std::uint32_t next_word_;
};

template <class Product>
__device__ __forceinline__ void load_tiles(const typename Product::Problem& problem,
                                           StageRing<Product> ring, std::int32_t* both_batches) {
  const unsigned thread = threadIdx.x - Product::threads;
  BatchWalk<Product> walk(problem);
  int offset = 0;
  const auto ask_for_batch = [&] {
    if (walk.is_done()) return;
    copy_sources<Product, loaders>(problem.neighbors, walk.first_slot(), walk.first_tap(),
                                   walk.taps(), thread, ptx::shared_address(both_batches + offset));
  };
  ask_for_batch();
  while (!walk.is_done()) {
    typename Product::Loader loader(problem, walk.place(), thread);
    do {
      const std::uint32_t taps = walk.taps();
      const std::int32_t* const sources = both_batches + offset;
      loader.start(taps, walk.first_tap());
      // Only batches are committed, so this does not wait for the latest stages.
      ptx::wait_for_copies<0>();
      ptx::sync_loaders<loaders>();
      walk.advance();
      offset ^= batch_taps * Product::rows;
      ask_for_batch();
#pragma unroll 1
      for (int step = Product::steps_for(problem, taps); step > 0; --step) {
        ring.wait_until_empty();
        loader.load_next(ring.stage(), sources, ring.full());
        ptx::arrive_when_copied(ring.full());
        ring.advance();
      }
    } while (walk.first_tap() != 0);
  }
  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

template <class Product>
__device__ __forceinline__ void multiply_tiles(const typename Product::Problem& problem,
                                               StageRing<Product> ring) {
  for (BatchWalk<Product> walk(problem); !walk.is_done();) {
    const TilePlace<Product> place = walk.place();
    int steps = 0;
    do {
      steps += Product::steps_for(problem, walk.taps());
      walk.advance();
    } while (walk.first_tap() != 0);
    Product::run_tile(problem, place, __shfl_sync(~0U, steps, 0), ring);
  }
}

template <class Product>
__global__ void __launch_bounds__(Product::threads + loaders, 1)
    persistent_kernel(const __grid_constant__ typename Product::Problem problem) {
  extern __shared__ __align__(swizzle_bytes) char shared[];
  char* const barriers = shared + Product::stages * Product::stage_bytes;

  const StageRing<Product> ring(ptx::shared_address(shared), ptx::shared_address(barriers));
  if (threadIdx.x == 0) {
    StageRing<Product> each = ring;
    for (int stage = 0; stage < Product::stages; ++stage, each.advance()) {
      ptx::init_barrier(each.full(), loaders);
      ptx::init_barrier(each.empty(), Product::threads / ring.threads_per_release);
    }
    ptx::publish_to_tensor_cores();  // and to the copy engine
  }
  __syncthreads();

  await_previous_kernel();

  // The loaders hand most of their registers to the warps that hold the sums.
  constexpr int at_launch = 65536 / (Product::threads + loaders) / 8 * 8;
  constexpr int for_loaders = 88;
  constexpr int for_sums =
      (at_launch + (at_launch - for_loaders) * loaders / Product::threads) / 8 * 8;
  if (__shfl_sync(~0U, threadIdx.x >= Product::threads, 0)) {
    ptx::shrink_registers<for_loaders>();
    load_tiles<Product>(problem, ring,
                        reinterpret_cast<std::int32_t*>(barriers + ring.barrier_bytes));
  } else {
    ptx::grow_registers<for_sums>();
    multiply_tiles<Product>(problem, ring);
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
    return launch_kernel<persistent_kernel<Product>, bytes>(
        Product::prepare(problem), {smaller(tiles, processors), Product::threads + loaders, bytes},
        stream);
  }
};

}  // namespace lacuna::detail
