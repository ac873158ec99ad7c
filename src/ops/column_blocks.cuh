// CUDA's form of column_sums.hpp for one segment. The threads of a block merge their results in
// shared memory, so that two launches do for any usual number of rows.

#pragma once

#include "coords/row_count.hpp"
#include "ops/stretch.hpp"

namespace lacuna::detail {

/// A block takes adjacent chunks of rows, in up to 16 runs of channels.
struct BlockShape {
  int lanes;   ///< runs
  int across;  ///< blocks that share their rows
  int chunks;

  explicit BlockShape(int channels)
      : lanes(smaller(ceil_divide(channels, run_length), 16)),
        across(ceil_divide(channels, lanes * run_length)),
        chunks(each_index_threads / lanes) {}
};

template <class Value, class Terms>
struct ReduceBlock {
  RowCount rows;
  int channels;
  BlockShape shape;
  int chunk_rows;
  Terms terms;
  Value* parts;  ///< [block of rows][channel]

  __device__ __forceinline__ void operator()(std::int64_t /*index*/) const {
    __shared__ __align__(16) char storage[run_length * (each_index_threads + 1) * sizeof(Value)];
    const auto results = reinterpret_cast<Value(*)[each_index_threads + 1]>(storage);
    const std::int64_t part = blockIdx.x / shape.across;
    const int first_channel = blockIdx.x % shape.across * shape.lanes * run_length;
    const int chunk = threadIdx.x / shape.lanes;
    const int channel = first_channel + threadIdx.x % shape.lanes * run_length;
    const std::int64_t row = (part * shape.chunks + chunk) * chunk_rows;
    const auto count = static_cast<int>(smaller<std::int64_t>(chunk_rows, rows.get() - row));
    Run<Value> own = run_of(Value{});
    if (chunk < shape.chunks && channel < channels && count > 0) {
      const RunPlace first{row, channel, smaller(+run_length, channels - channel),
                           row * channels + channel};
      own = terms.reduce(0, Stretch{first, count, channels});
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

  __device__ __forceinline__ void operator()(std::int64_t /*index*/) const {
    __shared__ __align__(16) char storage[each_index_threads * sizeof(Value)];
    auto* const results = reinterpret_cast<Value*>(storage);
    const int range = threadIdx.x / columns;
    const std::int64_t column = std::int64_t{blockIdx.x} * columns + threadIdx.x % columns;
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
