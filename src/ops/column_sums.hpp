// Reduces all rows to one for each segment, in an order that the capacity alone fixes. A thread
// walks down a run of channels in one chunk of rows, and the chunks' results are merged as a tree.
// For reproducible sums the tree ends at the set's blocks, whose results are then added exactly.

#pragma once

#include "coords/set_access.hpp"
#include "coords/sharding/blocks.hpp"
#include "distributed/exact_sums.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "ops/stretch.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
#include "ops/column_blocks.cuh"
#endif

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

  [[nodiscard]] bool are_local() const { return ranks == nullptr && blocks.ranks == nullptr; }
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

struct IgnoreColumn {
  template <class Value>
  LACUNA_INLINE void operator()(std::int64_t /*column*/, const Value& /*total*/) const {}
};

template <class Value, class User>
struct MergeChunks {
  const Value* parts;
  std::int64_t chunks;
  std::int64_t fan;
  std::int64_t width;
  Value* merged;
  User use;

  /// Of up to `most` chunks.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Value total(std::int64_t first, std::int64_t most,
                                                        std::int64_t column) const {
    const auto count = static_cast<int>(smaller(most, chunks - first));
    Value result{};
    // Few threads have work here, so each asks for several values before it waits for any.
    constexpr int burst = 16;
    for (int start = 0; start < count; start += burst) {
      Value values[burst];
      LACUNA_UNROLL
      for (int j = 0; j < burst; ++j)
        values[j] = parts[(first + smaller(start + j, count - 1)) * width + column];
      LACUNA_UNROLL
      for (int j = 0; j < burst; ++j) {
        if (start + j < count) result += values[j];
      }
    }
    return result;
  }

  KOKKOS_FORCEINLINE_FUNCTION void store(std::int64_t i, const Value& result) const {
    merged[i] = result;
    if (chunks <= fan) use(i, result);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    store(i, total(i / width * fan, fan, i % width));
  }
};

/// A GPU needs about 2^16 threads to keep its memory busy.
inline std::int64_t gpu_chunk_rows(const Segments& segments, int channels, std::int64_t least) {
  const std::int64_t runs = std::int64_t{segments.capacity} * ceil_divide(channels, run_length);
  return std::clamp<std::int64_t>(round_up(runs >> 16, 8), least, 128);
}

#if defined(KOKKOS_ENABLE_CUDA)
inline BlockShape block_shape(const Segments& segments, int channels) {
  return {segments.capacity, channels, static_cast<int>(gpu_chunk_rows(segments, channels, 16))};
}

template <class Value, class Device, class Terms, class User>
Buffer<Value> reduce_in_blocks(const Exec<Device>& exec, const char* operation,
                               const Segments& segments, int channels, const Terms& terms,
                               const User& use) {
  using Merge = MergeChunks<Value, User>;
  constexpr std::int64_t fan = 32;
  constexpr std::int64_t most_at_once = 2048;
  const BlockShape shape = block_shape(segments, channels);
  std::int64_t count = shape.parts;
  // The totals come first.
  auto storage = allocate_buffer<Value, Device>(exec, operation, (1 + count) * channels);
  Buffer<Value> parts{storage.data + channels, count * channels, nullptr};
  for_each_index(exec, "lacuna::column_sums::blocks", shape.threads(),
                 ReduceBlock<Value, Terms>{segments.rows, channels, shape, terms, parts.data});
  for (; count > most_at_once; count = ceil_divide(count, fan)) {
    const auto fewer =
        allocate_buffer<Value, Device>(exec, operation, ceil_divide(count, fan) * channels);
    for_each_index(exec, "lacuna::column_sums::merge", fewer.size,
                   Merge{parts.data, count, fan, channels, fewer.data, use});
    parts = fewer;
  }
  const MergeInBlock<Value, Merge> last{{parts.data, count, count, channels, storage.data, use}};
  for_each_index(exec, "lacuna::column_sums::merge", last.threads(), last);
  storage.size = channels;
  return storage;
}
#endif

/// Gives [segment][channel] for this rank's rows. `Value{}` is the identity of `+=`, and
/// `terms.reduce(segment, Stretch)` gives a `Run<Value>` for some rows of one segment. The last
/// launch calls `use(index, result)` for each result.
///
/// With `block_rows`, it gives [block][segment][channel], and `use` must do nothing.
template <class Value, class Device, class Terms, class User = IgnoreColumn>
Buffer<Value> reduce_own_columns(const Exec<Device>& exec, const char* operation,
                                 const Segments& segments, int channels, const Terms& terms,
                                 std::int32_t block_rows = 0, const User& use = {}) {
#if defined(KOKKOS_ENABLE_CUDA)
  if constexpr (!runs_on_host<Exec<Device>>) {
    if (segments.count == 1 && block_rows == 0)
      return reduce_in_blocks<Value, Device>(exec, operation, segments, channels, terms, use);
  }
#endif
  constexpr std::int64_t fan = 32;
  // The parts must stay smaller than the rows.
  const std::int64_t least =
      runs_on_host<Exec<Device>> ? 64 : gpu_chunk_rows(segments, channels, 32);
  const std::int64_t for_segments = larger<std::int64_t>(4, sizeof(Value)) * segments.count;
  std::int64_t chunk_rows = block_rows != 0 ? 64 : larger(least, for_segments);
  while (chunk_rows < smaller<std::int64_t>(for_segments, block_rows)) chunk_rows *= 2;
  const std::int64_t width = std::int64_t{segments.count} * channels;
  std::int64_t chunks = larger<std::int64_t>(ceil_divide(segments.capacity, chunk_rows), 1);

  auto parts = allocate_buffer<Value, Device>(exec, operation, chunks * width);
  for_each_run(exec, "lacuna::column_sums::chunks", RowCount{static_cast<std::int32_t>(chunks)},
               channels,
               ReduceChunk<Value, Terms>{segments, channels, chunk_rows, terms, parts.data});
  const std::int64_t fewest = std::is_same_v<User, IgnoreColumn> ? 1 : 2;
  std::int64_t left = block_rows != 0 ? block_rows / chunk_rows : larger(chunks, fewest);
  while (left > 1) {
    const std::int64_t step = left <= 2 * fan ? left : fan;
    const auto merged =
        allocate_buffer<Value, Device>(exec, operation, ceil_divide(chunks, step) * width);
    for_each_index(exec, "lacuna::column_sums::merge", merged.size,
                   MergeChunks<Value, User>{parts.data, chunks, step, width, merged.data, use});
    chunks = ceil_divide(chunks, step);
    left = ceil_divide(left, step);
    parts = merged;
  }
  return parts;
}

/// The same for the rows of all ranks. `Value` consists of `Terms::Sum`s, which `+=` adds.
/// `use` sees only this rank's part, and so must do nothing unless `segments.are_local()`.
template <class Value, class Device, class Terms, class User = IgnoreColumn>
Buffer<Value> column_sums(const Exec<Device>& exec, const char* operation, const Segments& segments,
                          int channels, const Terms& terms, const User& use = {}) {
  using Sum = typename Terms::Sum;
  const std::int32_t block_rows = segments.blocks.checked_rows(operation);
  auto sums = reduce_own_columns<Value, Device>(exec, operation, segments, channels, terms,
                                                block_rows, use);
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
