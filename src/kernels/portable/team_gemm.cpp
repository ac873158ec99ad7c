// A team owns a tile of output rows and channels. For each tap that the tile uses, it stages a few
// input channels at a time in scratch memory, as [channel][row] and [channel][output channel], and
// each of its 128 lanes adds their outer products to a block of registers. The next slice is on its
// way to registers meanwhile. Only team barriers are used, so any warp width will do. A lane is a
// thread on a GPU; on a CPU one thread plays them all. int8 runs as int32 words of four channels.

#include "kernels/portable/portable.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "kernels/integer_epilogue.hpp"
#include "kernels/portable/teams.hpp"

namespace lacuna::detail {
namespace {

constexpr int tile_rows = 128;

/// One instruction on a GPU, where a product of 64-bit numbers takes four.
KOKKOS_FORCEINLINE_FUNCTION std::uint64_t product(std::uint32_t a, std::uint32_t b) {
  return std::uint64_t{a} * b;
}

template <class Sum>
KOKKOS_FORCEINLINE_FUNCTION void add_product(Sum& sum, Sum a, Sum b) {
  if constexpr (std::is_integral_v<Sum>) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    sum = __dp4a(a, b, sum);
#else
    LACUNA_UNROLL
    for (int shift = 0; shift < 32; shift += 8) {
      sum += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
    }
#endif
  } else {
    sum += a * b;
  }
}

template <class T, class Space, int tile_channels>
struct TeamGemm {
  using Sum = SumOf<T>;
  static constexpr int lanes = 128;
  static constexpr int threads = runs_on_host<Space> ? 1 : lanes;
  static constexpr int own_lanes = lanes / threads;
  using Policy = Kokkos::TeamPolicy<Space, Kokkos::LaunchBounds<lanes, sizeof(Sum) == 4 ? 3 : 2>>;

  // A lane's sums: adjacent rows, by runs of channels that interleave with other lanes' runs.
  static constexpr int run = 4;
  static constexpr int runs = tile_channels >= 64 ? 2 : 1;
  static constexpr int lanes_across = tile_channels / (runs * run);
  static constexpr int lane_rows = tile_rows * lanes_across / lanes;
  using Run = Pack<Sum, run>;

  // A slice: `depth` input channels of one tap.
  static constexpr int depth = 64 / sizeof(Sum);
  static constexpr int chunk_length = chunk_bytes / sizeof(T);
  static constexpr int row_chunks = depth / chunk_length;
  static constexpr int rows_per_pass = lanes / row_chunks;
  static constexpr int input_passes = tile_rows / rows_per_pass;
  static constexpr int weight_passes = ceil_divide(tile_channels, rows_per_pass);
  using Chunk = Pack<T, chunk_length>;

  /// The extra run in each line spreads the transposing stores over memory banks.
  struct Slice {
    Run inputs[depth][tile_rows / run + 1];
    Run weights[depth][tile_channels / run + 1];
  };
  static constexpr std::size_t scratch_bytes = sizeof(Slice) + alignof(Slice);

  struct Lane {
    Sum sums[lane_rows][runs * run];
    std::int32_t sources[input_passes];
    Chunk inputs[input_passes];
    Chunk weights[weight_passes];
  };

  struct Place {
    std::int32_t first_slot;
    std::int32_t rows;
    int group;
    int first_channel;
  };

  ConvProblem problem;
  int channel_tiles;

  KOKKOS_FORCEINLINE_FUNCTION void find_sources(const Place& place, int lane, int tap,
                                                Lane& mine) const {
    LACUNA_UNROLL
    for (int pass = 0; pass < input_passes; ++pass) {
      const std::int32_t slot = place.first_slot + pass * rows_per_pass + lane / row_chunks;
      mine.sources[pass] = slot < place.rows ? problem.neighbors.input_row(slot, tap) : not_found;
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void fetch(const Place& place, int lane, int tap, int first_input,
                                         Lane& mine) const {
    const int channel = first_input + lane % row_chunks * chunk_length;
    const bool in_range = channel < problem.in_channels;
    const T* const input =
        static_cast<const T*>(problem.input) + (place.group * problem.in_channels + channel);
    const T* const weights =
        static_cast<const T*>(problem.weights) + (tap * problem.in_channels + channel);

    LACUNA_UNROLL
    for (int pass = 0; pass < input_passes; ++pass) {
      const std::int32_t row = mine.sources[pass];
      mine.inputs[pass] = Chunk{};
      if (!in_range || row == not_found) continue;
      mine.inputs[pass] = *reinterpret_cast<const Chunk*>(
          input + product(row, problem.groups * problem.in_channels));
    }
    LACUNA_UNROLL
    for (int pass = 0; pass < weight_passes; ++pass) {
      const int column = pass * rows_per_pass + lane / row_chunks;
      const int output = place.first_channel + column;
      mine.weights[pass] = Chunk{};
      if (!in_range || column >= tile_channels || output >= problem.out_channels) continue;
      const int filter = place.group * problem.out_channels + output;
      mine.weights[pass] = *reinterpret_cast<const Chunk*>(
          weights + product(filter, problem.neighbors.taps * problem.in_channels));
    }
  }

  static KOKKOS_FORCEINLINE_FUNCTION void stage(int lane, const Lane& mine, Slice& slice) {
    LACUNA_UNROLL
    for (int i = 0; i < chunk_length; ++i) {
      const int k = lane % row_chunks * chunk_length + i;
      LACUNA_UNROLL
      for (int pass = 0; pass < input_passes; ++pass) {
        const int at = pass * rows_per_pass + lane / row_chunks;
        slice.inputs[k][at / run].values[at % run] = mine.inputs[pass].values[i];
        if (pass >= weight_passes || at >= tile_channels) continue;
        slice.weights[k][at / run].values[at % run] = mine.weights[pass % weight_passes].values[i];
      }
    }
  }

  static KOKKOS_FORCEINLINE_FUNCTION void multiply(int lane, const Slice& slice, Lane& mine) {
    LACUNA_UNROLL
    for (int k = 0; k < depth; ++k) {
      Run inputs[lane_rows / run];
      Run weights[runs];
      LACUNA_UNROLL
      for (int i = 0; i < lane_rows / run; ++i) {
        inputs[i] = slice.inputs[k][lane / lanes_across * (lane_rows / run) + i];
      }
      LACUNA_UNROLL
      for (int j = 0; j < runs; ++j) {
        weights[j] = slice.weights[k][j * lanes_across + lane % lanes_across];
      }
      LACUNA_UNROLL
      for (int i = 0; i < lane_rows; ++i) {
        LACUNA_UNROLL
        for (int j = 0; j < runs * run; ++j) {
          add_product(mine.sums[i][j], inputs[i / run].values[i % run],
                      weights[j / run].values[j % run]);
        }
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void finish(const Place& place, int lane, Lane& mine) const {
    LACUNA_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      const std::int32_t slot = place.first_slot + lane / lanes_across * lane_rows + i;
      if (slot >= place.rows) continue;
      finish_sums<T, runs, run>(problem, problem.neighbors.output_row(slot), place.group,
                                place.first_channel + lane % lanes_across * run, lanes_across * run,
                                mine.sums[i]);
    }
  }

  template <class Member>
  KOKKOS_INLINE_FUNCTION void operator()(const Member& team) const {
    const int column_tile = team.league_rank() % (channel_tiles * problem.groups);
    const Place place{team.league_rank() / (channel_tiles * problem.groups) * tile_rows,
                      problem.neighbors.rows.get(), column_tile / channel_tiles,
                      column_tile % channel_tiles * tile_channels};
    if (place.first_slot >= place.rows) return;

    auto* const scratch = static_cast<char*>(team.team_shmem().get_shmem(+scratch_bytes));
    const auto gap = -reinterpret_cast<std::uintptr_t>(scratch) % alignof(Slice);
    Slice& slice = *reinterpret_cast<Slice*>(scratch + gap);
    const int first_lane = team.team_rank() * own_lanes;
    Lane state[own_lanes] = {};

    for (int first_tap = 0; first_tap < problem.neighbors.taps; first_tap += Neighbors::group) {
      std::uint32_t taps = problem.neighbors.tile_mask(place.first_slot, tile_rows, first_tap);
      // A slice is asked for one round before it is multiplied, and its sources one before that.
      int tap = not_found;
      int channel = problem.in_channels;
      for (bool is_staged = false; taps != 0 || tap != not_found || is_staged;) {
        const bool ends_tap = channel + depth >= problem.in_channels;
        const int next_tap = taps != 0 ? first_tap + lowest_bit(taps) : not_found;
        for (int l = 0; l < own_lanes; ++l) {
          if (tap != not_found) fetch(place, first_lane + l, tap, channel, state[l]);
          if (ends_tap && taps != 0) find_sources(place, first_lane + l, next_tap, state[l]);
          if (is_staged) multiply(first_lane + l, slice, state[l]);
        }
        if (is_staged) team.team_barrier();
        is_staged = tap != not_found;
        if (is_staged) {
          for (int l = 0; l < own_lanes; ++l) stage(first_lane + l, state[l], slice);
          team.team_barrier();
        }
        channel = ends_tap ? 0 : channel + depth;
        if (ends_tap) {
          tap = next_tap;
          taps &= taps - 1;
        }
      }
    }
    for (int l = 0; l < own_lanes; ++l) finish(place, first_lane + l, state[l]);
  }
};

template <class T, int tile_channels, class Space>
void launch(const Space& exec, const ConvProblem& problem) {
  using Gemm = TeamGemm<T, Space, tile_channels>;
  const int channel_tiles = ceil_divide(problem.out_channels, tile_channels);
  const int teams =
      ceil_divide(problem.neighbors.rows.bound, tile_rows) * channel_tiles * problem.groups;
  for_each_team(exec, "lacuna::convolve::portable", teams, Gemm{problem, channel_tiles});
}

}  // namespace

std::vector<Tile> portable_tiles() { return {{tile_rows, 16}, {tile_rows, 32}, {tile_rows, 64}}; }

template <class Device>
void run_portable(const Exec<Device>& exec, const ConvProblem& problem, Tile tile) {
  const auto run = [&](auto scalar, const ConvProblem& given) {
    using T = decltype(scalar);
    if (tile.channels == 16) return launch<T, 16>(exec, given);
    if (tile.channels == 32) return launch<T, 32>(exec, given);
    return launch<T, 64>(exec, given);
  };
  if (problem.scalar != ScalarType::i8) {
    return with_scalar(problem.scalar, [&](auto scalar) { run(scalar, problem); });
  }
  ConvProblem in_words = problem;
  in_words.in_channels /= 4;
  run(std::int32_t{}, in_words);
}

#define INSTANTIATE(Device) \
  template void run_portable<Device>(const Exec<Device>&, const ConvProblem&, Tile);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
