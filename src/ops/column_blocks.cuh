// CUDA's form of column_sums.hpp for one segment. The threads of a block merge their results in
// shared memory, so that two launches do for any usual number of rows.

#pragma once

#include "coords/row_count.hpp"
#include "ops/stretch.hpp"

namespace lacuna::detail {

/// A block takes adjacent rows, in up to 16 runs of channels. A thread takes one of those runs in a
/// *chunk* of the rows. The chunks take their rows in turn.
struct BlockShape {
  int lanes;   ///< runs
  int across;  ///< blocks that share their rows
  int chunks;
  int chunk_rows;
  int parts;  ///< blocks that share their channels

  BlockShape(std::int32_t capacity, int channels, int rows_of_chunk)
      : lanes(smaller(ceil_divide(channels, run_length), 16)),
        across(ceil_divide(channels, lanes * run_length)),
        chunks(each_index_threads / lanes),
        chunk_rows(rows_of_chunk),
        parts(larger(ceil_divide(capacity, chunk_rows * chunks), 1)) {}

  [[nodiscard]] std::int64_t threads() const {
    return std::int64_t{parts} * across * each_index_threads;
  }
};

template <class Value, class Terms>
struct ReduceBlock {
  RowCount rows;
  int channels;
  BlockShape shape;
  Terms terms;
  Value* parts;  ///< [block of rows][channel]

  __device__ __forceinline__ void operator()(std::int64_t index) const {
    __shared__ __align__(16) char storage[run_length * (each_index_threads + 1) * sizeof(Value)];
    const auto results = reinterpret_cast<Value(*)[each_index_threads + 1]>(storage);
    const auto block = static_cast<unsigned>(index / each_index_threads);
    // The last rows come first, since they are the likeliest to be in the cache still.
    const std::int64_t part = shape.parts - 1 - block / shape.across;
    const int first_channel = block % shape.across * shape.lanes * run_length;
    const int chunk = threadIdx.x / shape.lanes;
    const int channel = first_channel + threadIdx.x % shape.lanes * run_length;
    const std::int64_t first_row = part * shape.chunks * shape.chunk_rows;
    // Rows that fit one chunk stay together, since each merge rounds.
    const int step = rows.get() - first_row > shape.chunk_rows ? shape.chunks : 1;
    const std::int64_t row = first_row + chunk;
    const int count =
        smaller(shape.chunk_rows,
                ceil_divide(static_cast<int>(larger<std::int64_t>(rows.get() - row, 0)), step));
    Run<Value> own = run_of(Value{});
    if (chunk < step && channel < channels && count > 0) {
      const RunPlace first{row, channel, smaller(+run_length, channels - channel),
                           row * channels + channel};
      own = terms.reduce(0, Stretch{first, count, channels, step});
    }
    LACUNA_EACH_LANE(i) results[i][threadIdx.x] = own[i];
    __syncthreads();

    const int column = threadIdx.x;
    if (column >= smaller(shape.lanes * run_length, channels - first_channel)) return;
    Value total{};
    for (int other = 0; other < shape.chunks; ++other)
      total += results[column % run_length][other * shape.lanes + column / run_length];
    parts[part * channels + first_channel + column] = total;
  }
};

/// A block takes a few columns. Its threads merge ranges of their parts, and then those as a tree.
template <class Value, class Merge>
struct MergeInBlock {
  static constexpr int columns = 2;
  static constexpr int ranges = each_index_threads / columns;
  Merge merge;

  [[nodiscard]] std::int64_t threads() const {
    return ceil_divide(merge.width, std::int64_t{columns}) * each_index_threads;
  }

  __device__ __forceinline__ void operator()(std::int64_t index) const {
    __shared__ __align__(16) char storage[each_index_threads * sizeof(Value)];
    auto* const results = reinterpret_cast<Value*>(storage);
    const int range = threadIdx.x / columns;
    const std::int64_t column = index / each_index_threads * columns + threadIdx.x % columns;
    const int length = ceil_divide(static_cast<int>(merge.chunks), +ranges);
    Value own{};
    if (column < merge.width) own = merge.total(range * length, length, column);
    for (int reach = 1; reach < ranges; reach *= 2) {
      if (range % (2 * reach) == reach) results[threadIdx.x] = own;
      __syncthreads();
      if (range % (2 * reach) == 0) own += results[threadIdx.x + reach * columns];
    }
    if (range == 0 && column < merge.width) merge.store(column, own);
  }
};

}  // namespace lacuna::detail
