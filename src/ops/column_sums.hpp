// Reduces all rows to one for each segment, in an order that the capacity alone fixes. A thread
// walks down a run of channels in one chunk of rows, and the chunks' results are merged as a tree.
// For reproducible sums the tree ends at the set's blocks, whose results are then added exactly.

#pragma once

#include "coords/set_access.hpp"
#include "coords/sharding/blocks.hpp"
#include "distributed/exact_sums.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "ops/stretch.hpp"

#include <algorithm>

namespace lacuna::detail {

/// The samples of a set, or all its rows as one.
struct Segments {
  RowCount rows;
  std::int32_t capacity = 0;
  std::int32_t count = 1;
  const Coordinate* cells = nullptr;    ///< null if there is one segment
  const Communicator* ranks = nullptr;  ///< null unless the rows are distributed
  std::int64_t global_rows = 0;         ///< if they are
  Blocks blocks = {};

  [[nodiscard]] LACUNA_INLINE std::int64_t all_rows() const {
    return ranks != nullptr ? global_rows : rows.get();
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t of(std::int64_t row) const {
    return cells != nullptr ? cells[row].batch : 0;
  }
  /// How many rows from `row` on, and before `end`, lie in one segment.
  [[nodiscard]] LACUNA_INLINE int alike(std::int64_t row, std::int64_t end) const {
    std::int64_t last = cells != nullptr ? row + 1 : end;
    while (last < end && of(last) == of(row)) ++last;
    return static_cast<int>(last - row);
  }
};

/// By sample, this waits for the set's checks, since batch indices then become addresses.
template <class Device>
Segments segments_of(const Exec<Device>& exec, const CoordinateSet<Device>& set, bool by_sample) {
  Segments segments{row_count(exec, set), set.capacity()};
  if (by_sample && set.batch_size() > 1) {
    segments = {checked_rows(exec, set), set.capacity(), set.batch_size(), samples_of(exec, set)};
  }
  if (set.communicator().is_distributed()) {
    segments.ranks = &set.communicator();
    segments.global_rows = set.global_rows(exec);
  }
  segments.blocks = blocks_of(set);
  return segments;
}

template <class Value, class Terms>
struct ReduceChunk {
  Segments segments;
  int channels;
  std::int64_t chunk_rows;
  Terms terms;
  Value* parts;  ///< [chunk][segment][channel]

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace chunk) const {
    Value* const own = parts + chunk.row * segments.count * channels + chunk.channel;
    const std::int64_t first = chunk.row * chunk_rows;
    const std::int64_t end = smaller<std::int64_t>(first + chunk_rows, segments.rows.get());
    const bool is_one_stretch = segments.count == 1 && first < end;
    for (std::int64_t s = 0; s < segments.count && !is_one_stretch; ++s) {
      for (int i = 0; i < chunk.count; ++i) own[s * channels + i] = Value{};
    }
    for (std::int64_t row = first; row < end;) {
      const std::int64_t segment = segments.of(row);
      const Stretch stretch{{row, chunk.channel, chunk.count, row * channels + chunk.channel},
                            segments.alike(row, end),
                            channels};
      const Run<Value> results = terms.reduce(segment, stretch);
      LACUNA_EACH_LANE(i) {
        if (i < chunk.count && is_one_stretch) own[i] = results[i];
        if (i < chunk.count && !is_one_stretch) own[segment * channels + i] += results[i];
      }
      row += stretch.rows;
    }
  }
};

template <class Value>
struct MergeChunks {
  const Value* parts;
  std::int64_t chunks;
  std::int64_t fan;
  std::int64_t width;
  Value* merged;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t first = i / width * fan;
    const Value* const column = parts + first * width + i % width;
    const auto count = static_cast<int>(smaller(fan, chunks - first));
    Value result{};
    // Few threads have work here, so each asks for several values before it waits for any.
    constexpr int burst = 16;
    for (int start = 0; start < count; start += burst) {
      Value values[burst];
      LACUNA_UNROLL
      for (int j = 0; j < burst; ++j) values[j] = column[smaller(start + j, count - 1) * width];
      LACUNA_UNROLL
      for (int j = 0; j < burst; ++j) {
        if (start + j < count) result += values[j];
      }
    }
    merged[i] = result;
  }
};

/// Gives [segment][channel] for this rank's rows. `Value{}` is the identity of `+=`, and
/// `terms.reduce(segment, Stretch)` gives a `Run<Value>` for some rows of one segment. With
/// `block_rows`, it gives [block][segment][channel].
template <class Value, class Device, class Terms>
Buffer<Value> reduce_own_columns(const Exec<Device>& exec, const char* operation,
                                 const Segments& segments, int channels, const Terms& terms,
                                 std::int32_t block_rows = 0) {
  constexpr std::int64_t fan = 32;
  // A GPU needs about 2^16 threads to keep its memory busy. The parts must stay smaller than the
  // rows.
  const std::int64_t runs = std::int64_t{segments.capacity} * ceil_divide(channels, run_length);
  const std::int64_t least =
      runs_on_host<Exec<Device>> ? 64 : std::clamp<std::int64_t>(round_up(runs >> 16, 8), 32, 128);
  const std::int64_t for_segments = larger<std::int64_t>(4, sizeof(Value)) * segments.count;
  std::int64_t chunk_rows = block_rows != 0 ? 64 : larger(least, for_segments);
  while (chunk_rows < smaller<std::int64_t>(for_segments, block_rows)) chunk_rows *= 2;
  const std::int64_t width = std::int64_t{segments.count} * channels;
  std::int64_t chunks = larger<std::int64_t>(ceil_divide(segments.capacity, chunk_rows), 1);

  auto parts = allocate_buffer<Value, Device>(exec, operation, chunks * width);
  for_each_run(exec, "lacuna::column_sums::chunks", RowCount{static_cast<std::int32_t>(chunks)},
               channels,
               ReduceChunk<Value, Terms>{segments, channels, chunk_rows, terms, parts.data});
  for (std::int64_t left = block_rows != 0 ? block_rows / chunk_rows : chunks; left > 1;) {
    const std::int64_t step = left <= 2 * fan ? left : fan;
    const auto merged =
        allocate_buffer<Value, Device>(exec, operation, ceil_divide(chunks, step) * width);
    for_each_index(exec, "lacuna::column_sums::merge", merged.size,
                   MergeChunks<Value>{parts.data, chunks, step, width, merged.data});
    chunks = ceil_divide(chunks, step);
    left = ceil_divide(left, step);
    parts = merged;
  }
  return parts;
}

/// The same for the rows of all ranks. `Value` consists of `Terms::Sum`s, which `+=` adds.
template <class Value, class Device, class Terms>
Buffer<Value> column_sums(const Exec<Device>& exec, const char* operation, const Segments& segments,
                          int channels, const Terms& terms) {
  using Sum = typename Terms::Sum;
  const std::int32_t block_rows = segments.blocks.checked_rows(operation);
  auto sums =
      reduce_own_columns<Value, Device>(exec, operation, segments, channels, terms, block_rows);
  const std::int64_t values = std::int64_t{segments.count} * channels;
  const std::int64_t width = values * std::int64_t{sizeof(Value)} / std::int64_t{sizeof(Sum)};
  auto* const own = reinterpret_cast<Sum*>(sums.data);
  if (block_rows != 0) {
    sum_exactly<Sum, Device>(exec, *segments.blocks.ranks, operation, own, sums.size / values,
                             width, own);
    sums.size = values;
  } else if (segments.ranks != nullptr) {
    sum_over_ranks<Device>(exec, *segments.ranks, operation, own, width);
  }
  return sums;
}

/// The sums of `a`, or of `a * b` if `b` is not null.
template <class T, class Device>
Buffer<Accumulator<T>> sum_columns(const Exec<Device>& exec, const char* operation,
                                   const Segments& segments, int channels, const T* a, const T* b);

}  // namespace lacuna::detail
