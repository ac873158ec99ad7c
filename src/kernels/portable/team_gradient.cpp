// A team owns a square tile of one tap's weights in one split. It stages a few pairs at a time in
// scratch memory, as [pair][channel], and each of its 128 lanes adds their outer products to a
// block of registers. The next pairs are on their way to registers meanwhile. A lane is a thread on
// a GPU; on a CPU one thread plays them all.

#include "kernels/portable/portable.hpp"

#include "core/instantiate.hpp"
#include "core/runs.hpp"
#include "kernels/portable/teams.hpp"

namespace lacuna::detail {
namespace {

template <class T, class Space, int side>
struct TeamGradient {
  using Sum = Accumulator<T>;
  static constexpr int lanes = 128;
  static constexpr int threads = runs_on_host<Space> ? 1 : lanes;
  static constexpr int own_lanes = lanes / threads;
  using Policy = Kokkos::TeamPolicy<Space, Kokkos::LaunchBounds<lanes, 3>>;

  static constexpr int lanes_across = 16;
  static constexpr int lane_inputs = side / lanes_across;
  static constexpr int lane_outputs = side / (lanes / lanes_across);

  static constexpr int chunk_length = chunk_bytes / sizeof(T);
  static constexpr int row_chunks = side / chunk_length;
  static constexpr int pairs_per_pass = lanes / row_chunks;
  static constexpr int depth = larger<int>(8192 / (side * sizeof(Sum)), pairs_per_pass);
  static constexpr int passes = depth / pairs_per_pass;
  using Chunk = Pack<T, chunk_length>;

  struct alignas(16) Slice {
    Sum upstream[depth][side];
    Sum inputs[depth][side];
  };
  static constexpr std::size_t scratch_bytes = sizeof(Slice) + alignof(Slice);

  struct Lane {
    Sum sums[lane_outputs][lane_inputs];
    Pair pairs[passes];
    Chunk upstream[passes];
    Chunk inputs[passes];
  };

  GradientProblem problem;

  static KOKKOS_FORCEINLINE_FUNCTION void find(const GradientPlace& place, int lane, int first,
                                               Lane& mine) {
    LACUNA_UNROLL
    for (int pass = 0; pass < passes; ++pass)
      mine.pairs[pass] = place.pair(first + pass * pairs_per_pass + lane / row_chunks);
  }

  KOKKOS_FORCEINLINE_FUNCTION Chunk read(const void* values, std::int64_t row, int group, int pitch,
                                         int channel) const {
    if (row == not_found || channel >= pitch) return Chunk{};
    return *reinterpret_cast<const Chunk*>(static_cast<const T*>(values) +
                                           (row * problem.groups + group) * pitch + channel);
  }

  KOKKOS_FORCEINLINE_FUNCTION void fetch(const GradientPlace& place, int lane, Lane& mine) const {
    const int channel = lane % row_chunks * chunk_length;
    LACUNA_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      mine.upstream[pass] = read(problem.upstream, mine.pairs[pass].output, place.group,
                                 problem.out_pitch, place.first_output + channel);
      mine.inputs[pass] = read(problem.input, mine.pairs[pass].input, place.group, problem.in_pitch,
                               place.first_input + channel);
    }
  }

  static KOKKOS_FORCEINLINE_FUNCTION void stage(int lane, const Lane& mine, Slice& slice) {
    LACUNA_UNROLL
    for (int i = 0; i < passes * chunk_length; ++i) {
      const int pair = i / chunk_length * pairs_per_pass + lane / row_chunks;
      const int channel = lane % row_chunks * chunk_length + i % chunk_length;
      slice.upstream[pair][channel] = mine.upstream[i / chunk_length].values[i % chunk_length];
      slice.inputs[pair][channel] = mine.inputs[i / chunk_length].values[i % chunk_length];
    }
  }

  static KOKKOS_FORCEINLINE_FUNCTION void multiply(int lane, const Slice& slice, Lane& mine) {
    LACUNA_UNROLL
    for (int k = 0; k < depth; ++k) {
      const Sum* const upstream = slice.upstream[k] + lane / lanes_across * lane_outputs;
      const Sum* const inputs = slice.inputs[k] + lane % lanes_across * lane_inputs;
      LACUNA_UNROLL
      for (int o = 0; o < lane_outputs; ++o) {
        LACUNA_UNROLL
        for (int c = 0; c < lane_inputs; ++c) mine.sums[o][c] += upstream[o] * inputs[c];
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void finish(const GradientPlace& place, int lane,
                                          const Lane& mine) const {
    LACUNA_UNROLL
    for (int i = 0; i < lane_outputs * lane_inputs; ++i) {
      const int output = place.first_output + lane / lanes_across * lane_outputs + i / lane_inputs;
      const int input = place.first_input + lane % lanes_across * lane_inputs + i % lane_inputs;
      if (output >= problem.out_channels || input >= problem.in_channels) continue;
      const std::int64_t line = problem.line(place.split, place.group, output, place.tap);
      static_cast<Sum*>(problem.sums)[line + input] = mine.sums[i / lane_inputs][i % lane_inputs];
    }
  }

  template <class Member>
  KOKKOS_INLINE_FUNCTION void operator()(const Member& team) const {
    const GradientPlace place(problem, {side, side}, team.league_rank());
    auto* const scratch = static_cast<char*>(team.team_shmem().get_shmem(+scratch_bytes));
    const auto gap = -reinterpret_cast<std::uintptr_t>(scratch) % alignof(Slice);
    Slice& slice = *reinterpret_cast<Slice*>(scratch + gap);
    const unsigned first_lane = team.team_rank() * own_lanes;
    Lane state[own_lanes] = {};

    for (int l = 0; l < own_lanes; ++l) find(place, (first_lane + l) % lanes, 0, state[l]);
    for (int first = 0;; first += depth) {
      for (int l = 0; l < own_lanes; ++l) {
        const int lane = (first_lane + l) % lanes;
        fetch(place, lane, state[l]);
        find(place, lane, first + depth, state[l]);
        if (first > 0) multiply(lane, slice, state[l]);
      }
      team.team_barrier();
      if (first >= place.pair_count) break;
      for (int l = 0; l < own_lanes; ++l) stage((first_lane + l) % lanes, state[l], slice);
      team.team_barrier();
    }
    for (int l = 0; l < own_lanes; ++l) finish(place, first_lane + l, state[l]);
  }
};

template <class T, int side, class Space>
void launch(const Space& exec, const GradientProblem& problem) {
  using Team = TeamGradient<T, Space, side>;
  for_each_team(exec, "lacuna::weight_gradient::portable", GradientTile{side, side}.teams(problem),
                Team{problem});
}

/// With one channel to a group, a thread owns a chunk of channels of one tap and split. The
/// pitch is that of whole rows.
template <class T, class Space>
void launch_depthwise(const Space& exec, GradientProblem problem) {
  using Sum = Accumulator<T>;
  const int runs = problem.in_pitch * sizeof(T) / chunk_bytes;
  for_each_index(
      exec, "lacuna::weight_gradient::depthwise",
      std::int64_t{problem.splits} * problem.pairs.taps * runs, KOKKOS_LAMBDA(std::int64_t index) {
        const auto split = static_cast<int>(index / runs / problem.pairs.taps);
        const auto tap =
            static_cast<int>(index / runs % problem.pairs.taps) + problem.pairs.first_tap;
        const auto channel = static_cast<int>(index % runs * (chunk_bytes / sizeof(T)));
        const std::int64_t first_row = std::int64_t{split} * problem.split_rows;
        const std::int64_t end = problem.pairs.start(tap, first_row + problem.split_rows);
        constexpr int length = chunk_bytes / sizeof(T);
        using Packed = Pack<T, length>;
        const auto run_in = [&](const void* rows, std::int64_t row) {
          return *reinterpret_cast<const Packed*>(static_cast<const T*>(rows) +
                                                  row * problem.in_pitch + channel);
        };
        // A GPU thread asks for this many pairs before it waits for any.
        constexpr int burst = runs_on_host<Space> ? 1 : 4;
        Sum sums[length] = {};
        for (std::int64_t p = problem.pairs.start(tap, first_row); p < end; p += burst) {
          Packed inputs[burst];
          Packed upstreams[burst];
          LACUNA_UNROLL
          for (int j = 0; j < burst; ++j) {
            const Pair pair = problem.pairs.pairs[smaller(p + j, end - 1)];
            inputs[j] = run_in(problem.input, pair.input);
            upstreams[j] = run_in(problem.upstream, pair.output);
          }
          LACUNA_UNROLL
          for (int j = 0; j < burst; ++j) {
            if (p + j >= end) continue;
            LACUNA_UNROLL
            for (int i = 0; i < length; ++i)
              sums[i] +=
                  static_cast<Sum>(inputs[j].values[i]) * static_cast<Sum>(upstreams[j].values[i]);
          }
        }
        LACUNA_UNROLL
        for (int i = 0; i < length; ++i) {
          if (channel + i < problem.groups)
            static_cast<Sum*>(problem.sums)[problem.line(split, channel + i, 0, tap)] = sums[i];
        }
      });
}

}  // namespace

std::vector<GradientTile> portable_gradient_tiles() { return {{16, 16}, {32, 32}, {64, 64}}; }

template <class Device>
void run_portable_gradient(const Exec<Device>& exec, const GradientProblem& problem,
                           GradientTile tile) {
  with_scalar(problem.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    if (tile.inputs == 1) return launch_depthwise<T>(exec, problem);
    if (tile.inputs == 16) return launch<T, 16>(exec, problem);
    if (tile.inputs == 32) return launch<T, 32>(exec, problem);
    return launch<T, 64>(exec, problem);
  });
}

#define INSTANTIATE(Device) LACUNA_COMPILE(run_portable_gradient<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
