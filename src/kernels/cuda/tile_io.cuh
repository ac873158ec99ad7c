// How the tensor-core kernels fill shared memory and store their sums.
//
// A block works on a tile of slots and output channels. Its reduction runs over the taps that the
// tile uses and, within each, over the input channels, in 16-byte chunks. A stage of shared memory
// holds the next eight chunks of each gathered input row and of each filter, so narrow layers fit
// several taps in one. Missing neighbours are zero-filled. Chunk c of row r is stored at
// c ^ (r % 8), which is the 128-byte swizzle of wgmma and leaves ldmatrix free of bank conflicts.
//
// No instruction spans two taps, so a tap that a row lacks adds an exact zero to it, and a row's
// bits do not depend on which other rows share its tile. The same holds if taps of a single chunk
// share an instruction, since each always has the same partner. Sums of integers are exact in any
// order, so their taps follow one another with no gap.
//
// `Product` supplies the shape and the multiplication. Each warp keeps `row_blocks` blocks of 16
// rows by `warp_channels` sums, in the accumulator layout of mma.m16n8.

#pragma once

#include "kernels/cuda/block_epilogue.cuh"
#include "kernels/cuda/ptx.cuh"

namespace lacuna::detail {

constexpr int stage_chunks = 8;
constexpr int stage_row_bytes = stage_chunks * chunk_bytes;
constexpr int swizzle_bytes = 8 * stage_row_bytes;

__device__ __forceinline__ std::uint32_t swizzled(int row, int chunk) {
  return row * stage_row_bytes + (chunk ^ (row & 7)) * chunk_bytes;
}

/// Weights that come as several arrays, one after another, have as many sets of filters in a stage.
template <class Product, class = void>
constexpr int filter_sets = 1;
template <class Product>
constexpr int filter_sets<Product, std::void_t<decltype(Product::weight_arrays)>> =
    Product::weight_arrays;

template <class Product>
struct Layout {
  static constexpr int input_bytes = Product::rows * stage_row_bytes;
  static constexpr int filter_bytes = Product::channels * stage_row_bytes;
  static constexpr int stage_bytes = input_bytes + filter_sets<Product> * filter_bytes;
  /// Tensor cores give a thread two adjacent columns out of every eight. Filters are staged in an
  /// order that turns those into this many adjacent channels, for wide stores.
  static constexpr int run = smaller(8, Product::warp_channels / 4);

  static LACUNA_INLINE constexpr int shared_bytes(int taps) {
    return Product::stages * stage_bytes + smaller(taps, +Neighbors::group) * Product::rows * 4;
  }

  /// Permutes bits, so it distributes over a sum of numbers that have no bit in common.
  static __device__ __forceinline__ unsigned channel_of(unsigned column) {
    const unsigned within = column % (4 * run);
    return column - within + within % 8 / 2 * run + within / 8 * 2 + within % 2;
  }
};

/// Tiles are numbered with channels fastest, so that those which gather the same rows run together.
template <class Product>
struct TilePlace {
  std::int32_t first_slot;
  int group;
  int first_channel;

  __device__ __forceinline__ TilePlace(const ConvProblem& problem, unsigned tile)
      : first_slot(tile * Product::rows), group(0), first_channel(0) {
    static_assert(Neighbors::strip % Product::rows == 0);
    // A block's loads stop while it divides, and most layers have just one tile across.
    if (problem.groups == 1 && problem.out_channels <= Product::channels) return;
    const unsigned channel_tiles = ceil_divide(problem.out_channels, Product::channels);
    const unsigned across = tile % (channel_tiles * problem.groups);
    first_slot = tile / (channel_tiles * problem.groups) * Product::rows;
    group = across / channel_tiles;
    first_channel = across % channel_tiles * Product::channels;
  }

  static LACUNA_INLINE int count(const ConvProblem& problem, std::int32_t rows) {
    return ceil_divide(rows, Product::rows) * ceil_divide(problem.out_channels, Product::channels) *
           problem.groups;
  }
};

template <class Product>
constexpr int tap_alignment =
    std::is_integral_v<typename Product::Scalar> ? 1 : Product::instruction_chunks;

/// A persistent tile's loaders have no time to spare, so can_use() keeps single chunks from it.
template <class Product, class = void>
constexpr bool may_pair_taps = tap_alignment<Product> == 2;
template <class Product>
constexpr bool may_pair_taps<Product, std::void_t<typename Product::Loader>> = false;

template <class Product>
__device__ __forceinline__ bool pairs_taps(const ConvProblem& problem) {
  return may_pair_taps<Product> &&
         problem.in_channels * sizeof(typename Product::Scalar) == chunk_bytes;
}

/// These taps from the even `first_tap` on, with any partners that they have.
template <class Product>
__device__ __forceinline__ std::uint32_t with_partners(const ConvProblem& problem,
                                                       std::uint32_t taps, int first_tap) {
  if (!pairs_taps<Product>(problem)) return taps;
  const std::uint32_t even = (taps | taps >> 1) & 0x55555555U;
  return even * 3 & ~0U >> larger(Neighbors::group - (problem.neighbors.taps - first_tap), 0);
}

/// The 16-byte chunks that one tap takes in the stages.
template <class Product>
__device__ __forceinline__ std::uint32_t tap_chunks(const ConvProblem& problem) {
  if (pairs_taps<Product>(problem)) return 1;
  return round_up(problem.in_channels * unsigned{sizeof(typename Product::Scalar)} / chunk_bytes,
                  +tap_alignment<Product>);
}

template <class Product>
__device__ __forceinline__ int steps_for(const ConvProblem& problem, std::uint32_t taps) {
  return ceil_divide(__popc(taps) * tap_chunks<Product>(problem), stage_chunks);
}

/// Starts to copy a tile's part of the stored table, for some taps from `first_tap`, as [tap][row].
template <class Product, int threads>
__device__ __forceinline__ void copy_sources(const Neighbors& neighbors, std::int32_t first_slot,
                                             int first_tap, std::uint32_t taps, unsigned thread,
                                             std::uint32_t sources) {
  constexpr unsigned line_chunks = Product::rows / 4;
  const unsigned chunks = (32 - __clz(taps)) * line_chunks;
  for (unsigned i = thread; i < chunks; i += threads) {
    if ((taps >> i / line_chunks & 1) == 0) continue;
    const std::int32_t* const slots = neighbors.table + first_slot + i % line_chunks * 4;
    const std::uint32_t tap = first_tap + i / line_chunks;
    ptx::copy_chunk(sources + i * chunk_bytes,
                    ptx::offset_by(slots, neighbors.pitch, tap * sizeof(std::int32_t)), true);
  }
  ptx::commit_copies();
}

/// The part of one of `threads` in filling stages: the same chunk of a few input rows and filters.
template <class Product, int threads>
class StageLoader {
  static constexpr unsigned rows_per_pass = threads / stage_chunks;
  static constexpr unsigned own_rows = Product::rows / rows_per_pass;
  static_assert(own_rows == 4 || own_rows % 8 == 0, "row numbers are read four at a time");
  static_assert((rows_per_pass & (rows_per_pass - 1)) == 0, "see channel_of()");

 public:
  __device__ __forceinline__ StageLoader(const ConvProblem& problem,
                                         const TilePlace<Product>& place, unsigned thread)
      : column_(thread % stage_chunks),
        lane_row_(thread / stage_chunks),
        tap_bytes_(problem.in_channels * sizeof(typename Product::Scalar)),
        row_bytes_(tap_bytes_ * problem.groups),
        filter_bytes_(tap_bytes_ * problem.neighbors.taps),
        tap_chunks_(tap_chunks<Product>(problem)),
        all_filters_(problem.groups * problem.out_channels),
        input_(static_cast<const char*>(problem.input) + place.group * tap_bytes_) {
    const int filter = place.first_channel + Layout<Product>::channel_of(lane_row_);
    filters_left_ = problem.out_channels - filter;
    weights_ =
        ptx::offset_by(problem.weights, place.group * problem.out_channels + filter, filter_bytes_);
  }

  __device__ __forceinline__ void start(std::uint32_t taps, int first_tap) {
    taps_ = taps;
    first_tap_ = first_tap;
    chunk_ = 0;
    advance(column_);
  }

  /// Where in a filter this thread's next chunk lies.
  __device__ __forceinline__ std::uint32_t filter_offset() const {
    return (first_tap_ + lowest_bit(taps_)) * tap_bytes_ + chunk_ * chunk_bytes;
  }

  /// `sources` is [tap - first_tap][row of the tile].
  __device__ __forceinline__ void load_next(std::uint32_t stage, const std::int32_t* sources,
                                            bool with_filters = true) {
    const std::uint32_t offset = chunk_ * chunk_bytes;
    const bool exists = taps_ != 0 && offset < tap_bytes_;
    const unsigned tap = taps_ != 0 ? lowest_bit(taps_) : 0;
    const auto rows = *reinterpret_cast<const Pack<std::int32_t, own_rows>*>(
        sources + tap * Product::rows + lane_row_ * own_rows);

    if (with_filters && (Product::channels >= rows_per_pass || lane_row_ < Product::channels)) {
      const char* const weights = weights_ + ((first_tap_ + tap) * tap_bytes_ + offset);
      const std::uint32_t to = stage + Layout<Product>::input_bytes + swizzled(lane_row_, column_);
      const int filters = exists ? filters_left_ : 0;
#pragma unroll
      for (unsigned pass = 0; pass < Product::channels; pass += rows_per_pass) {
        const int filter = Layout<Product>::channel_of(pass);
#pragma unroll
        for (int set = 0; set < filter_sets<Product>; ++set) {
          ptx::copy_chunk(to + set * Layout<Product>::filter_bytes + pass * stage_row_bytes,
                          ptx::offset_by(weights, set * all_filters_ + filter, filter_bytes_),
                          filter < filters);
        }
      }
    }

    const char* const input = input_ + offset;
    const std::uint32_t to = stage + swizzled(lane_row_ * own_rows, column_);
#pragma unroll
    for (unsigned i = 0; i < own_rows; ++i) {
      ptx::copy_chunk((to ^ i % 8 * chunk_bytes) + i * stage_row_bytes,
                      ptx::offset_by(input, rows.values[i], row_bytes_),
                      exists && rows.values[i] >= 0);
    }
    advance(stage_chunks);
  }

 private:
  __device__ __forceinline__ void advance(unsigned chunks) {
    chunk_ += chunks;
#pragma unroll
    for (int i = 0; i < stage_chunks / tap_alignment<Product>; ++i) {
      if (chunk_ < tap_chunks_) return;
      chunk_ -= tap_chunks_;
      taps_ &= taps_ - 1;
    }
    if constexpr (may_pair_taps<Product>) {
#pragma unroll 1
      for (; tap_chunks_ == 1 && chunk_ > 0; --chunk_) taps_ &= taps_ - 1;
    }
  }

  unsigned column_;
  unsigned lane_row_;
  std::uint32_t tap_bytes_;
  std::uint32_t row_bytes_;
  std::uint32_t filter_bytes_;
  std::uint32_t tap_chunks_;
  std::uint32_t all_filters_;
  const char* input_;
  const char* weights_;
  int filters_left_;
  std::uint32_t taps_ = 0;  ///< those not yet loaded
  std::uint32_t chunk_ = 0;
  int first_tap_ = 0;
};

/// The output rows whose sums a thread holds, two in each block of 16.
template <class Product>
__device__ __forceinline__ void find_output_rows(const Neighbors& neighbors,
                                                 std::int32_t first_slot, std::int32_t row_count,
                                                 std::int32_t (&rows)[Product::row_blocks * 2]) {
#pragma unroll
  for (int r = 0; r < Product::row_blocks * 2; ++r) {
    const int slot = first_slot + Product::first_row(r / 2) + r % 2 * 8 + threadIdx.x % 32 / 4;
    rows[r] = slot < row_count ? neighbors.output_row(slot) : not_found;
  }
}

template <class Product>
using WarpSums = SumOf<typename Product::Scalar>[Product::row_blocks][Product::warp_channels / 2];

template <class Product>
__device__ __forceinline__ void store_sums(const ConvProblem& problem,
                                           const std::int32_t (&rows)[Product::row_blocks * 2],
                                           int group, int first_channel,
                                           const WarpSums<Product>& sums) {
  using T = typename Product::Scalar;
  constexpr int run = Layout<Product>::run;
  constexpr int row_runs = Product::warp_channels / (4 * run);

  const int own_channel = first_channel + Product::first_column() + threadIdx.x % 4 * run;
  const auto sum_at = [&](int r, int i) { return sums[r / 2][i / 2 * 4 + r % 2 * 2 + i % 2]; };
  if constexpr (sizeof(T) <= 2) {
    constexpr int own_rows = Product::row_blocks * 2;
    const auto row_of = [&](int r) { return rows[r]; };
    using Epilogue = BlockEpilogue<T, own_rows, row_runs, run>;
    if (Epilogue::suits(problem))
      return Epilogue(problem, group, own_channel, 4 * run).finish(row_of, sum_at);
    if constexpr (sizeof(T) * run == chunk_bytes) {
      using Ragged = BlockEpilogue<T, own_rows, row_runs, run, Rows::ragged>;
      return Ragged(problem, group, own_channel, 4 * run).finish(row_of, sum_at);
    }
  }
  if constexpr (sizeof(T) != 2 || run != 8) {
    constexpr int batch = row_runs % 2 == 0 && sizeof(T) < 8 ? 2 : 1;
#pragma unroll
    for (int r = 0; r < Product::row_blocks * 2; ++r) {
      if (rows[r] == not_found) continue;
#pragma unroll
      for (int first = 0; first < row_runs * run; first += batch * run) {
        SumOf<T> values[batch * run];
#pragma unroll
        for (int i = 0; i < batch * run; ++i) values[i] = sum_at(r, first + i);
        finish_sums<T, batch, run>(problem, rows[r], group, own_channel + 4 * first, 4 * run,
                                   values);
      }
    }
  }
}

}  // namespace lacuna::detail
