// Layers of a few channels are too narrow for a matrix product. Here a thread owns a few output
// channels of a few rows, and gathers their inputs straight into registers. The threads of a warp
// take adjacent rows and read the same weights.
//
// Taps go in quads, and input channels in runs of `depth`, which follows from their number alone. A
// row's sum runs over quads, then runs, then the taps of the quad, then the channels of the run.

#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/gradient_problem.hpp"

#if defined(__CUDACC__)
#include "kernels/cuda/gather.cuh"
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define LACUNA_KEEP_LOOP _Pragma("unroll 1")
#else
#define LACUNA_KEEP_LOOP
#endif

namespace lacuna::detail {

constexpr int narrow_lanes = RowTable::segment_rows;

/// One run of an input row, or zeros if there is none.
template <class Run>
LACUNA_INLINE Run gather_run(const Run* first, std::int32_t row, std::uint32_t row_bytes) {
#if defined(__CUDA_ARCH__)
  return gather_from_global(first, row, row_bytes);
#else
  return row != not_found ? first[std::int64_t{row} * (row_bytes / sizeof(Run))] : Run{};
#endif
}

/// Weights in the order in which threads read them: [group][part of the outputs][quad][run][tap of
/// the quad][channel of the run][output of the part]. Zeros fill up the taps and the outputs.
template <class T, int depth, int outputs>
struct NarrowWeights {
  /// What one input channel of one tap gives to a part.
  using Line = Pack<Accumulator<T>, outputs>;
  static constexpr int products = depth * outputs;

  const T* given;
  int groups;
  int out_channels;
  int taps;
  int in_channels;

  [[nodiscard]] LACUNA_INLINE std::int64_t lines() const {
    return std::int64_t{groups} * ceil_divide(out_channels, outputs) * round_up(taps, 4) *
           in_channels;
  }

  template <class Index>
  [[nodiscard]] LACUNA_INLINE Line line(Index index) const {
    const auto take = [&index](Index count) {
      const auto digit = static_cast<int>(index % count);
      index /= count;
      return digit;
    };
    int channel = take(depth);
    int tap = take(4);
    channel += take(in_channels / depth) * depth;
    tap += take(ceil_divide(taps, 4)) * 4;
    const int first = take(ceil_divide(out_channels, outputs)) * outputs;
    const Index filter = Index{1} * taps * in_channels;
    const Index start = (index * out_channels + first) * filter + tap * in_channels + channel;
    Line values = {};
    LACUNA_UNROLL
    for (int o = 0; o < outputs; ++o) {
      if (tap < taps && first + o < out_channels)
        values.values[o] = static_cast<Accumulator<T>>(given[start + o * filter]);
    }
    return values;
  }
};

template <class T, int depth, int outputs, int own_rows>
struct NarrowForward {
  using Sum = Accumulator<T>;
  using Run = Pack<T, depth>;
  static constexpr int tile_rows = own_rows * narrow_lanes;
  static_assert(RowTable::padding_rows % tile_rows == 0);

  ConvProblem problem;
  std::uint32_t row_bytes;  ///< of the input

  [[nodiscard]] LACUNA_INLINE bool reads_row_table() const {
    return problem.row_table.quads != nullptr;
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t threads() const {
    const std::int32_t rows =
        reads_row_table() ? problem.row_table.rows : problem.neighbors.rows.bound;
    return std::int64_t{ceil_divide(rows, +tile_rows)} * problem.groups *
           ceil_divide(problem.out_channels, outputs) * narrow_lanes;
  }

  /// What a thread needs for each quad.
  struct Own {
    const Run* input;
    const Sum* weights;
    Sum sums[own_rows][outputs];
  };

  LACUNA_INLINE void add_quad(int quad, const Quad (&sources)[own_rows], Own& own) const {
    constexpr int step_weights = 4 * depth * outputs;
    const int runs = problem.in_channels / depth;
    const auto* weights =
        reinterpret_cast<const Pack<Sum, 4>*>(own.weights + quad * runs * step_weights);
    LACUNA_KEEP_LOOP
    for (int run = 0; run < runs; ++run, weights += step_weights / 4) {
      Run values[4][own_rows];
      LACUNA_UNROLL
      for (int i = 0; i < 4 * own_rows; ++i) {
        values[i / own_rows][i % own_rows] =
            gather_run(own.input + run, sources[i % own_rows].values[i / own_rows], row_bytes);
      }
      LACUNA_UNROLL
      for (int first = 0; first < step_weights; first += 4) {
        const Pack<Sum, 4> four = weights[first / 4];
        LACUNA_UNROLL
        for (int i = 0; i < 4 * own_rows; ++i) {
          const int r = i % own_rows;
          const int w = first + i / own_rows;
          own.sums[r][w % outputs] +=
              static_cast<Sum>(values[w / outputs / depth][r].values[w / outputs % depth]) *
              four.values[w % 4];
        }
      }
    }
  }

  /// Each quad's distances are asked for one round before they are used.
  LACUNA_INLINE void add_by_distances(std::int32_t first_row, Own& own) const {
    const RowTable& table = problem.row_table;
    const int quads = table.quad_count;
    const Quad* const bases = table.bases + table.line(first_row, 0);
    const std::uint32_t* const distances =
        table.distances + table.line(first_row, 0) * narrow_lanes + first_row % narrow_lanes;
    std::uint32_t words[own_rows];
    LACUNA_UNROLL
    for (int r = 0; r < own_rows; ++r) words[r] = distances[r * quads * narrow_lanes];
    LACUNA_KEEP_LOOP
    for (int quad = 0; quad < quads; ++quad) {
      Quad sources[own_rows];
      LACUNA_UNROLL
      for (int r = 0; r < own_rows; ++r) {
        sources[r] = RowTable::add(bases[r * quads + quad], words[r]);
        if (quad + 1 < quads) words[r] = distances[(r * quads + quad + 1) * narrow_lanes];
      }
      add_quad(quad, sources, own);
    }
  }

  LACUNA_INLINE void find_sources(std::int32_t first_slot, int quad,
                                  Quad (&sources)[own_rows]) const {
    const Neighbors& stored = problem.neighbors;
    const RowTable& table = problem.row_table;
    if (reads_row_table()) {
      LACUNA_UNROLL
      for (int r = 0; r < own_rows; ++r) {
        sources[r] = table.quads[table.line(first_slot + r * narrow_lanes, quad) * narrow_lanes +
                                 first_slot % narrow_lanes];
      }
      return;
    }
    const std::int32_t* const line = stored.table + 4 * quad * stored.pitch + first_slot;
    LACUNA_UNROLL
    for (int i = 0; i < 4 * own_rows; ++i) {
      sources[i % own_rows].values[i / own_rows] =
          4 * quad + i / own_rows < stored.taps
              ? line[i / own_rows * stored.pitch + i % own_rows * narrow_lanes]
              : +not_found;
    }
  }

  LACUNA_INLINE void add_by_rows(std::int32_t first_slot, Own& own) const {
    const int quads = ceil_divide(problem.neighbors.taps, 4);
    Quad ahead[own_rows];
    find_sources(first_slot, 0, ahead);
    LACUNA_KEEP_LOOP
    for (int quad = 0; quad < quads; ++quad) {
      Quad sources[own_rows];
      std::int32_t all = not_found;
      LACUNA_UNROLL
      for (int i = 0; i < 4 * own_rows; ++i)
        all &= sources[i / 4].values[i % 4] = ahead[i / 4].values[i % 4];
      if (quad + 1 < quads) find_sources(first_slot, quad + 1, ahead);
      if (all != not_found) add_quad(quad, sources, own);
    }
  }

  /// What a thread works on.
  struct Share {
    std::int32_t first_slot;
    std::uint32_t part;  ///< of the outputs of all groups
  };

  [[nodiscard]] LACUNA_INLINE Share share_of(std::int64_t index) const {
    const std::uint32_t parts = ceil_divide(problem.out_channels, outputs) * problem.groups;
    const std::int64_t warp = index / narrow_lanes;
    const auto tile = static_cast<std::int32_t>(parts == 1 ? warp : warp / parts);
    return {tile * tile_rows + static_cast<int>(index % narrow_lanes),
            static_cast<std::uint32_t>(warp - std::int64_t{tile} * parts)};
  }

  /// `weights` holds all lines of NarrowWeights.
  LACUNA_INLINE void run(Share share, const Sum* weights) const {
    const std::uint32_t chunks = ceil_divide(problem.out_channels, outputs);
    const auto group = static_cast<int>(share.part / chunks);
    const auto first_output = static_cast<int>(share.part % chunks * outputs);
    const std::int32_t first_slot = share.first_slot;
    const std::int32_t rows = problem.neighbors.rows.get() - problem.row_table.first_row;
    if (first_slot >= rows) return;

    const int runs = problem.in_channels / depth;
    const std::int64_t part_weights =
        std::int64_t{round_up(problem.neighbors.taps, 4)} * problem.in_channels * outputs;
    Own own{static_cast<const Run*>(problem.input) + group * runs,
            weights + share.part * part_weights,
            {}};
    if (problem.row_table.has_distances(first_slot)) {
      add_by_distances(first_slot, own);
    } else {
      add_by_rows(first_slot, own);
    }
    LACUNA_UNROLL
    for (int r = 0; r < own_rows; ++r) {
      if (r * narrow_lanes >= rows - first_slot) continue;
      const std::int32_t slot = first_slot + r * narrow_lanes;
      finish_row<T, 1, outputs>(problem,
                                reads_row_table() ? problem.row_table.first_row + slot
                                                  : problem.neighbors.output_row(slot),
                                group, first_output, 0, own.sums[r]);
    }
  }

  /// For a problem whose weights are packed.
  LACUNA_INLINE void operator()(std::int64_t index) const {
    run(share_of(index), static_cast<const Sum*>(problem.weights));
  }
};

/// The sum over a warp, in an order that never changes. Takes whole warps.
template <class Sum>
LACUNA_INLINE Sum sum_over_lanes(Sum value) {
  LACUNA_UNROLL
  for (int reach = 1; reach < narrow_lanes; reach *= 2) {
#if defined(__CUDA_ARCH__)
    value += __shfl_xor_sync(~0U, value, reach);
#elif defined(__HIP_DEVICE_COMPILE__)
    value += __shfl_xor(value, reach, narrow_lanes);
#endif
  }
  return value;
}

/// A warp owns a quad of taps, a run of inputs and a few outputs in one split, and its `lanes`
/// share out the rows. A CPU has one lane.
template <class T, int depth, int outputs, int burst, int lanes>
struct NarrowGradient {
  using Sum = Accumulator<T>;
  using Run = Pack<T, depth>;
  static_assert(RowTable::padding_rows % (burst * lanes) == 0);

  GradientProblem problem;
  std::uint32_t row_bytes;  ///< of the input

  [[nodiscard]] LACUNA_INLINE std::int64_t threads() const {
    const RowTable& table = problem.row_table;
    // The last table also writes the zeros of any splits past the rows.
    const bool is_last = table.rows >= problem.neighbors.rows.bound - table.first_row;
    const int splits = is_last ? problem.splits - table.first_row / problem.split_rows
                               : table.rows / problem.split_rows;
    return std::int64_t{splits} * problem.groups * table.quad_count *
           (problem.in_channels / depth) * ceil_divide(problem.out_channels, outputs) * lanes;
  }

  LACUNA_INLINE void operator()(std::int64_t index) const {
    const RowTable& table = problem.row_table;
    const auto lane = static_cast<int>(index % lanes);
    index /= lanes;
    const auto take = [&index](int count) {
      const auto digit = static_cast<int>(index % count);
      index /= count;
      return digit;
    };
    const int runs = problem.in_channels / depth;
    const int run = take(runs);
    const int first_output = take(ceil_divide(problem.out_channels, outputs)) * outputs;
    const int group = take(problem.groups);
    const int quad = take(table.quad_count);

    const Run* const input = static_cast<const Run*>(problem.input) + group * runs + run;
    const std::int64_t pitch = std::int64_t{problem.groups} * problem.out_channels;
    const T* const upstream = static_cast<const T*>(problem.upstream) + table.first_row * pitch +
                              group * problem.out_channels + first_output;
    const int outputs_left = problem.out_channels - first_output;
    const bool is_whole =
        problem.out_channels % outputs == 0 && is_aligned(problem.upstream, chunk_bytes);
    const std::int64_t first = index * problem.split_rows;
    const auto end = static_cast<std::int32_t>(smaller<std::int64_t>(
        first + problem.split_rows, problem.neighbors.rows.get() - table.first_row));

    Sum sums[4][outputs][depth] = {};
    for (auto start = static_cast<std::int32_t>(first); start < end; start += burst * lanes) {
      Quad sources[burst];
      Pack<T, outputs> slopes[burst] = {};
      Run values[burst][4];
      LACUNA_UNROLL
      for (int b = 0; b < burst; ++b) {
        const std::int32_t row = start + b * lanes + lane;
        sources[b] = Quad{{not_found, not_found, not_found, not_found}};
        if (row >= end) continue;
        const std::int64_t line = table.line(row, quad);
        const std::int64_t place = line * narrow_lanes + row % narrow_lanes;
        sources[b] = table.has_distances(row)
                         ? RowTable::add(table.bases[line], table.distances[place])
                         : table.quads[place];
        const T* const own = upstream + row * pitch;
        if (is_whole) {
          slopes[b] = *reinterpret_cast<const Pack<T, outputs>*>(own);
        } else {
          LACUNA_UNROLL
          for (int o = 0; o < outputs; ++o) {
            if (o < outputs_left) slopes[b].values[o] = own[o];
          }
        }
      }
      LACUNA_UNROLL
      for (int i = 0; i < 4 * burst; ++i)
        values[i / 4][i % 4] = gather_run(input, sources[i / 4].values[i % 4], row_bytes);
      LACUNA_UNROLL
      for (int i = 0; i < 4 * burst; ++i) {
        // Zeros would not do, since a slope may be infinite.
        if (sources[i / 4].values[i % 4] == not_found) continue;
        LACUNA_UNROLL
        for (int j = 0; j < outputs * depth; ++j) {
          sums[i % 4][j / depth][j % depth] +=
              static_cast<Sum>(slopes[i / 4].values[j / depth]) *
              static_cast<Sum>(values[i / 4][i % 4].values[j % depth]);
        }
      }
    }

    const auto split = static_cast<int>(table.first_row / problem.split_rows + index);
    Sum* const line = static_cast<Sum*>(problem.sums) +
                      problem.line(split, group, first_output, 4 * quad) + run * depth;
    const int taps = problem.neighbors.taps;
    LACUNA_UNROLL
    for (int i = 0; i < 4 * outputs; ++i) {
      const int t = i % 4;
      const int o = i / 4;
      LACUNA_UNROLL
      for (int c = 0; c < depth; ++c) {
        const Sum total = sum_over_lanes(sums[t][o][c]);
        if (lane == 0 && 4 * quad + t < taps && o < outputs_left)
          line[(std::int64_t{o} * taps + t) * problem.in_channels + c] = total;
      }
    }
  }
};

}  // namespace lacuna::detail
