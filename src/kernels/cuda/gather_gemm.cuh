// The pipeline that both tensor-core kernels share.
//
// A block owns a tile of slots and output channels. Its reduction runs over the taps that the tile
// uses and, within each, over the input channels, in 16-byte chunks. A stage of shared memory holds
// the next eight chunks of each gathered input row and of each filter, so narrow layers fit several
// taps in one. Missing neighbours are zero-filled. Chunk c of row r is stored at c ^ (r % 8), which
// is the 128-byte swizzle of wgmma and leaves ldmatrix free of bank conflicts.
//
// No instruction spans two taps, so a tap that a row lacks adds an exact zero to it, and a row's
// bits do not depend on which other rows share its tile.
//
// `Product` supplies the shape and the multiplication. Each warp keeps `row_blocks` blocks of 16
// rows by `warp_channels` sums, in the accumulator layout of mma.m16n8.

#pragma once

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/tensor_cores.hpp"
#include "kernels/epilogue.hpp"

#include <atomic>

namespace lacuna::detail {

constexpr int stage_chunks = 8;
constexpr int stage_row_bytes = stage_chunks * chunk_bytes;
constexpr int swizzle_bytes = 8 * stage_row_bytes;

__device__ __forceinline__ std::uint32_t swizzled(int row, int chunk) {
  return row * stage_row_bytes + (chunk ^ (row & 7)) * chunk_bytes;
}

template <class Product>
struct Layout {
  static constexpr int input_bytes = Product::rows * stage_row_bytes;
  static constexpr int stage_bytes = input_bytes + Product::channels * stage_row_bytes;
  /// Tensor cores give a thread two adjacent columns out of every eight. Filters are staged in an
  /// order that turns those into this many adjacent channels, for wide stores.
  static constexpr int run = smaller(8, Product::warp_channels / 4);

  static LACUNA_INLINE constexpr int shared_bytes(int taps) {
    return Product::stages * stage_bytes + smaller(taps, +Neighbors::group) * Product::rows * 4;
  }

  static __device__ __forceinline__ int channel_of(int column) {
    const int within = column % (4 * run);
    return column - within + within % 8 / 2 * run + within / 8 * 2 + within % 2;
  }
};

/// One thread's part in filling stages: the same chunk of a few input rows and filters.
template <class Product>
class StageLoader {
  using T = typename Product::Scalar;
  static constexpr int rows_per_pass = Product::threads / stage_chunks;
  static constexpr int own_rows = Product::rows / rows_per_pass;
  static_assert(own_rows % 4 == 0, "row numbers are read four at a time");

 public:
  __device__ __forceinline__ StageLoader(const ConvProblem& problem, int group, int first_channel)
      : tap_bytes_(problem.in_channels * sizeof(T)),
        row_bytes_(tap_bytes_ * problem.groups),
        filter_bytes_(tap_bytes_ * problem.neighbors.taps),
        tap_chunks_(round_up(tap_bytes_ / chunk_bytes, Product::instruction_chunks)),
        filters_(problem.out_channels - first_channel),
        input_(static_cast<const char*>(problem.input) + group * tap_bytes_),
        weights_(static_cast<const char*>(problem.weights) +
                 std::uint64_t{filter_bytes_} * (group * problem.out_channels + first_channel)) {}

  /// Returns the number of stages that these taps fill.
  __device__ __forceinline__ int start(std::uint32_t taps, int first_tap) {
    taps_ = taps;
    first_tap_ = first_tap;
    chunk_ = 0;
    advance(threadIdx.x % stage_chunks);
    return ceil_divide(__popc(taps) * tap_chunks_, stage_chunks);
  }

  /// `sources` is [tap - first_tap][row of the tile].
  __device__ __forceinline__ void load_next(std::uint32_t stage, const std::int32_t* sources) {
    const int column = threadIdx.x % stage_chunks;
    const int lane_row = threadIdx.x / stage_chunks;
    const std::uint32_t offset = chunk_ * chunk_bytes;
    const bool exists = taps_ != 0 && offset < tap_bytes_;
    const int tap = taps_ != 0 ? lowest_bit(taps_) : 0;

    const char* const input = input_ + offset;
    const auto rows = *reinterpret_cast<const Pack<std::int32_t, own_rows>*>(
        sources + tap * Product::rows + lane_row * own_rows);
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      const auto row = static_cast<std::uint32_t>(rows.values[i]);
      ptx::copy_chunk(stage + swizzled(lane_row * own_rows + i, column),
                      input + std::uint64_t{row} * row_bytes_, exists && rows.values[i] >= 0);
    }

    const char* const weights = weights_ + ((first_tap_ + tap) * tap_bytes_ + offset);
#pragma unroll
    for (int first = 0; first < Product::channels; first += rows_per_pass) {
      const int row = first + lane_row;
      if (first + rows_per_pass > Product::channels && row >= Product::channels) break;
      const std::uint32_t filter = Layout<Product>::channel_of(row);
      ptx::copy_chunk(stage + Layout<Product>::input_bytes + swizzled(row, column),
                      weights + std::uint64_t{filter} * filter_bytes_, exists && filter < filters_);
    }
    advance(stage_chunks);
  }

 private:
  __device__ __forceinline__ void advance(int chunks) {
    chunk_ += chunks;
#pragma unroll
    for (int i = 0; i < stage_chunks / Product::instruction_chunks; ++i) {
      if (chunk_ < tap_chunks_) break;
      chunk_ -= tap_chunks_;
      taps_ &= taps_ - 1;
    }
  }

  std::uint32_t tap_bytes_;
  std::uint32_t row_bytes_;
  std::uint32_t filter_bytes_;
  std::uint32_t tap_chunks_;
  std::uint32_t filters_;
  const char* input_;
  const char* weights_;
  std::uint32_t taps_ = 0;  ///< those not yet loaded
  std::uint32_t chunk_ = 0;
  int first_tap_ = 0;
};

/// Fills `sources` with the tile's input rows for up to 32 taps, and returns the taps in use.
template <class Product>
__device__ __forceinline__ std::uint32_t find_sources(const Neighbors& neighbors,
                                                      std::int32_t first_slot, std::int32_t rows,
                                                      int first_tap, std::int32_t* sources,
                                                      std::uint32_t* scratch) {
  const int taps = smaller(+Neighbors::group, neighbors.taps - first_tap);
  std::uint32_t used = 0;
  if (neighbors.table != nullptr) {
    constexpr int tap_chunks = Product::rows / 4;
    const auto destination = static_cast<std::uint32_t>(__cvta_generic_to_shared(sources));
    for (int i = threadIdx.x; i < taps * tap_chunks; i += Product::threads) {
      const std::int32_t* const line =
          neighbors.table + (first_tap + i / tap_chunks) * neighbors.pitch;
      ptx::copy_chunk(destination + i * chunk_bytes, line + first_slot + i % tap_chunks * 4, true);
    }
    ptx::commit_copies();
    used = neighbors.tile_mask(first_slot, Product::rows, first_tap);
    ptx::wait_for_copies<0>();
  } else {
    for (int i = threadIdx.x; i < taps * Product::rows; i += Product::threads) {
      const std::int32_t row = first_slot + i % Product::rows;
      sources[i] = row < rows ? neighbors.look_up(row, first_tap + i / Product::rows) : not_found;
      if (sources[i] != not_found) used |= 1U << (i / Product::rows);
    }
    used = __reduce_or_sync(~0U, used);
    if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = used;
    __syncthreads();
    for (int warp = 0; warp < Product::threads / 32; ++warp) used |= scratch[warp];
  }
  __syncthreads();
  return __shfl_sync(~0U, used, 0);  // tells the compiler that the whole warp agrees
}

template <class Product>
using WarpSums =
    Accumulator<typename Product::Scalar>[Product::row_blocks][Product::warp_channels / 2];

template <class Product>
__device__ __forceinline__ void store_sums(const ConvProblem& problem,
                                           const std::int32_t (&rows)[Product::row_blocks * 2],
                                           int group, int first_channel,
                                           const WarpSums<Product>& sums) {
  using T = typename Product::Scalar;
  constexpr int run = Layout<Product>::run;
  constexpr int row_runs = Product::warp_channels / (4 * run);
  constexpr int batch = row_runs % 2 == 0 && sizeof(T) < 8 ? 2 : 1;
  const int own_channel = first_channel + Product::first_column() + threadIdx.x % 4 * run;
#pragma unroll
  for (int r = 0; r < Product::row_blocks * 2; ++r) {
    if (rows[r] == not_found) continue;
#pragma unroll
    for (int first = 0; first < row_runs * run; first += batch * run) {
      Accumulator<T> values[batch * run];
#pragma unroll
      for (int i = 0; i < batch * run; ++i) {
        values[i] = sums[r / 2][(first + i) / 2 * 4 + r % 2 * 2 + i % 2];
      }
      finish_row<T, batch, run>(problem, rows[r], group, own_channel + 4 * first, 4 * run, values);
    }
  }
}

template <class Product>
__global__ void __launch_bounds__(Product::threads, Product::blocks_per_processor)
    gather_gemm(const __grid_constant__ ConvProblem problem, int channel_tiles) {
  constexpr int stage_bytes = Layout<Product>::stage_bytes;
  constexpr int lookahead = Product::stages - 1 - Product::products_in_flight;
  extern __shared__ __align__(swizzle_bytes) char shared[];
  const auto stages = static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
  auto* const sources = reinterpret_cast<std::int32_t*>(shared + Product::stages * stage_bytes);

  const Neighbors& neighbors = problem.neighbors;
  const int column_tile = blockIdx.x % (channel_tiles * problem.groups);
  const std::int32_t first_slot = blockIdx.x / (channel_tiles * problem.groups) * Product::rows;
  const int group = column_tile / channel_tiles;
  const int first_channel = column_tile % channel_tiles * Product::channels;
  const std::int32_t rows = neighbors.rows.get();
  if (first_slot >= rows) return;

  std::int32_t output_rows[Product::row_blocks * 2];
#pragma unroll
  for (int r = 0; r < Product::row_blocks * 2; ++r) {
    const int slot = first_slot + Product::first_row(r / 2) + r % 2 * 8 + threadIdx.x % 32 / 4;
    output_rows[r] = slot < rows ? neighbors.output_row(slot) : not_found;
  }

  WarpSums<Product> sums = {};
  StageLoader<Product> loader(problem, group, first_channel);
  for (int first_tap = 0; first_tap < neighbors.taps; first_tap += Neighbors::group) {
    if (first_tap > 0) __syncthreads();
    const std::uint32_t taps = find_sources<Product>(
        neighbors, first_slot, rows, first_tap, sources, reinterpret_cast<std::uint32_t*>(shared));
    const int steps = loader.start(taps, first_tap);
#pragma unroll 1
    for (int step = 0; step < lookahead; ++step) {
      if (step < steps) loader.load_next(stages + step * stage_bytes, sources);
      ptx::commit_copies();
    }
    int reading = 0;
    int writing = lookahead;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ptx::wait_for_copies<lookahead - 1>();
      Product::publish();
      __syncthreads();
      Product::multiply(sums, stages + reading * stage_bytes, [&] {
        if (step + lookahead < steps) loader.load_next(stages + writing * stage_bytes, sources);
        ptx::commit_copies();
      });
      reading = reading + 1 == Product::stages ? 0 : reading + 1;
      writing = writing + 1 == Product::stages ? 0 : writing + 1;
    }
    Product::drain(sums);
  }
  store_sums<Product>(problem, output_rows, group, first_channel, sums);
}

template <class Product>
int launch_gather_gemm(const ConvProblem& problem, CUstream_st* stream) {
  // The limit on shared memory is raised once for each device.
  static std::atomic<std::uint64_t> prepared_devices{0};
  int device = 0;
  cudaError_t status = cudaGetDevice(&device);
  const std::uint64_t bit = device < 64 ? std::uint64_t{1} << device : 0;
  if (status == cudaSuccess && (prepared_devices & bit) == 0) {
    status = cudaFuncSetAttribute(gather_gemm<Product>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  Layout<Product>::shared_bytes(Neighbors::group));
  }
  if (status != cudaSuccess) return status;
  prepared_devices |= bit;

  const int channel_tiles = ceil_divide(problem.out_channels, Product::channels);
  const int blocks =
      ceil_divide(problem.neighbors.rows.bound, Product::rows) * channel_tiles * problem.groups;
  gather_gemm<Product>
      <<<blocks, Product::threads, Layout<Product>::shared_bytes(problem.neighbors.taps), stream>>>(
          problem, channel_tiles);
  return cudaGetLastError();
}

template <class... Products>
const std::vector<TensorCoreKernel>& kernel_list() {
  static const std::vector<TensorCoreKernel> kernels = {
      {{Products::rows, Products::channels}, launch_gather_gemm<Products>}...};
  return kernels;
}

}  // namespace lacuna::detail
