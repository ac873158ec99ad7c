// Each wavefront works alone, and loads its operands straight into the lanes that the instruction
// reads. Rows are whole, aligned chunks. These include no Kokkos, so any clang can compile them.

#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/gradient_problem.hpp"
#include "kernels/mfma/instruction.hpp"

namespace lacuna::detail::mfma {

/// A tile has this many blocks of 16 on a side.
constexpr int tile_blocks = 4;
constexpr int tile_side = tile_blocks * side;

/// Filters are A and input rows are B, so that a lane's sums are adjacent channels of one row. Both
/// may permute their depth alike, so a lane's chunk of eight channels serves two instructions.
template <class T>
struct Forward {
  using Chunk = Pack<Pack<T, 4>, 2>;
  static constexpr int step_channels = 32;

  ConvProblem problem;

  [[nodiscard]] LACUNA_INLINE std::int64_t waves() const {
    return std::int64_t{ceil_divide(problem.neighbors.rows.bound, tile_side)} * problem.groups *
           ceil_divide(problem.out_channels, tile_side);
  }

  struct Place {
    int first_lane;
    std::int32_t first_slot;
    std::int32_t rows;
    int group;
    int first_output;
  };
  using Sums = Fragment<float>[tile_blocks][tile_blocks];

  /// Reads a chunk of `line`, or zeros if that is -1.
  LACUNA_INLINE void load(const void* lines, std::int64_t line, int channel, int l,
                          Fragment<T> (&halves)[2]) const {
    Chunk chunk = {};
    if (line >= 0 && channel < problem.in_channels)
      chunk = *reinterpret_cast<const Chunk*>(static_cast<const T*>(lines) +
                                              line * problem.in_channels + channel);
    halves[0].lanes[l] = chunk.values[0];
    halves[1].lanes[l] = chunk.values[1];
  }

  LACUNA_INLINE void add_tap(const Place& place, int tap, Sums& sums) const {
    std::int32_t sources[own_lanes][tile_blocks];
    for (int l = 0; l < own_lanes; ++l) {
      LACUNA_UNROLL
      for (int block = 0; block < tile_blocks; ++block) {
        const std::int32_t slot = place.first_slot + block * side + (place.first_lane + l) % side;
        sources[l][block] = slot < place.rows ? problem.neighbors.input_row(slot, tap) : not_found;
      }
    }
    for (int first = 0; first < problem.in_channels; first += step_channels) {
      Fragment<T> filters[tile_blocks][2];
      Fragment<T> inputs[tile_blocks][2];
      for (int l = 0; l < own_lanes; ++l) {
        const int lane = place.first_lane + l;
        const int channel = first + lane / side * 8;
        LACUNA_UNROLL
        for (int block = 0; block < tile_blocks; ++block) {
          const int output = place.first_output + block * side + lane % side;
          const std::int64_t filter = place.group * problem.out_channels + output;
          const std::int64_t row = sources[l][block];
          load(problem.weights,
               output < problem.out_channels ? filter * problem.neighbors.taps + tap : -1, channel,
               l, filters[block]);
          load(problem.input, row != not_found ? row * problem.groups + place.group : -1, channel,
               l, inputs[block]);
        }
      }
      LACUNA_UNROLL
      for (int m = 0; m < tile_blocks; ++m) {
        if (place.first_output + m * side >= problem.out_channels) continue;
        LACUNA_UNROLL
        for (int i = 0; i < 2 * tile_blocks; ++i)
          multiply(sums[m][i % tile_blocks], filters[m][i / tile_blocks],
                   inputs[i % tile_blocks][i / tile_blocks]);
      }
    }
  }

  LACUNA_INLINE void operator()(std::int64_t thread) const {
    const std::int64_t wave = thread * own_lanes / wave_lanes;
    const int across = ceil_divide(problem.out_channels, tile_side);
    const Place place{static_cast<int>(thread * own_lanes % wave_lanes),
                      static_cast<std::int32_t>(wave / across / problem.groups * tile_side),
                      problem.neighbors.rows.get(),
                      static_cast<int>(wave / across % problem.groups),
                      static_cast<int>(wave % across * tile_side)};
    if (place.first_slot >= place.rows) return;

    Sums sums = {};
    for (int first_tap = 0; first_tap < problem.neighbors.taps; first_tap += Neighbors::group) {
      std::uint32_t taps = problem.neighbors.tile_mask(place.first_slot, tile_side, first_tap);
      for (; taps != 0; taps &= taps - 1) add_tap(place, first_tap + lowest_bit(taps), sums);
    }
    for (int l = 0; l < own_lanes; ++l) {
      const int lane = place.first_lane + l;
      LACUNA_UNROLL
      for (int n = 0; n < tile_blocks; ++n) {
        const std::int32_t slot = place.first_slot + n * side + lane % side;
        if (slot >= place.rows) continue;
        float values[4 * tile_blocks];
        LACUNA_UNROLL
        for (int i = 0; i < 4 * tile_blocks; ++i) values[i] = sums[i / 4][n].lanes[l].values[i % 4];
        finish_row<T, tile_blocks, 4>(problem, problem.neighbors.output_row(slot), place.group,
                                      place.first_output + lane / side * 4, side, values);
      }
    }
  }
};

/// Pairs are the depth. A lane reads four adjacent channels of four pairs, and gives one channel to
/// each block. So line `i` of block `b` is channel `4 * i + b` of the tile, on both sides.
template <class T>
struct Gradient {
  GradientProblem problem;

  [[nodiscard]] LACUNA_INLINE std::int64_t waves() const {
    return GradientTile{tile_side, tile_side}.teams(problem);
  }

  /// Makes four channels of a row the `k`th value of a lane.
  LACUNA_INLINE void load(const void* values, std::int64_t row, int pitch, int group, int channel,
                          int l, int k, Fragment<T> (&blocks)[tile_blocks]) const {
    Pack<T, tile_blocks> run = {};
    if (row != not_found && channel < pitch) {
      run = *reinterpret_cast<const Pack<T, tile_blocks>*>(
          static_cast<const T*>(values) + (row * problem.groups + group) * pitch + channel);
    }
    LACUNA_UNROLL
    for (int block = 0; block < tile_blocks; ++block)
      blocks[block].lanes[l].values[k] = run.values[block];
  }

  LACUNA_INLINE void operator()(std::int64_t thread) const {
    const auto first_lane = static_cast<int>(thread * own_lanes % wave_lanes);
    const GradientPlace place(problem, {tile_side, tile_side}, thread * own_lanes / wave_lanes);
    Fragment<float> sums[tile_blocks][tile_blocks] = {};
    for (int first = 0; first < place.pair_count; first += side) {
      Fragment<T> upstream[tile_blocks];
      Fragment<T> inputs[tile_blocks];
      for (int l = 0; l < own_lanes; ++l) {
        const int lane = first_lane + l;
        const int channel = lane % side * tile_blocks;
        LACUNA_UNROLL
        for (int k = 0; k < 4; ++k) {
          const Pair pair = place.pair(first + lane / side * 4 + k);
          load(problem.upstream, pair.output, problem.out_pitch, place.group,
               place.first_output + channel, l, k, upstream);
          load(problem.input, pair.input, problem.in_pitch, place.group,
               place.first_input + channel, l, k, inputs);
        }
      }
      LACUNA_UNROLL
      for (int i = 0; i < tile_blocks * tile_blocks; ++i)
        multiply(sums[i / tile_blocks][i % tile_blocks], upstream[i / tile_blocks],
                 inputs[i % tile_blocks]);
    }
    for (int l = 0; l < own_lanes; ++l) {
      const int lane = first_lane + l;
      const int first_input = place.first_input + lane % side * tile_blocks;
      LACUNA_UNROLL
      for (int i = 0; i < 4 * tile_blocks; ++i) {
        const int output = place.first_output + lane / side * 4 * tile_blocks + i;
        if (output >= problem.out_channels) continue;
        float* const line = static_cast<float*>(problem.sums) +
                            problem.line(place.split, place.group, output, place.tap);
        LACUNA_UNROLL
        for (int n = 0; n < tile_blocks; ++n) {
          if (first_input + n < problem.in_channels)
            line[first_input + n] = sums[i % tile_blocks][n].lanes[l].values[i / tile_blocks];
        }
      }
    }
  }
};

}  // namespace lacuna::detail::mfma
