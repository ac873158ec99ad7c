#include "kernels/narrow/narrow.hpp"

#include "coords/make_row_table.hpp"
#include "core/instantiate.hpp"
#include "kernels/narrow/bodies.hpp"
#include "kernels/pad_channels.hpp"

#include <numeric>

namespace lacuna::detail {
namespace {

/// On the fly, neighbours are looked up for a piece of the rows at a time, in about this much room.
constexpr std::int64_t looked_up_entries = std::int64_t{1} << 22;

int depth_for(int in_channels) { return in_channels % 4 == 0 ? 4 : 1; }

/// Calls `run` for pieces that cover the rows, each a multiple of `step` rows long.
template <class Device, class Problem>
void for_each_piece_of(const Exec<Device>& exec, Problem& problem, std::int64_t step,
                       const std::function<void()>& run) {
  const Neighbors& neighbors = problem.neighbors;
  if (neighbors.table != nullptr) return run();
  const std::int64_t length = round_up(ceil_divide(looked_up_entries, neighbors.taps), step);
  for (std::int64_t first = 0; first < neighbors.rows.bound; first += length) {
    const auto piece = look_up_row_table<Device>(exec, neighbors, first,
                                                 std::min(length, neighbors.rows.bound - first));
    problem.row_table = piece->table;
    run();
  }
}

/// Runs of four must be aligned. Their rows may be longer in the copy.
template <class Device, class Problem>
Owner align_input(const Exec<Device>& exec, Problem& problem, std::int32_t& pitch) {
  pitch = problem.groups * problem.in_channels;
  const int run_bytes =
      smaller(depth_for(problem.in_channels) * size_of(problem.scalar), chunk_bytes);
  if (is_aligned(problem.input, run_bytes)) return {};
  return pad_rows<Device>(exec, problem.scalar, problem.input_rows, 1, problem.input, pitch);
}

template <class T, class Space>
void pack_weights(const Space& exec, const T* weights, NarrowWeights layout,
                  Accumulator<T>* packed) {
  for_each_index(
      exec, "lacuna::convolve::pack_weights", layout.size(), KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t source = layout.source_of(i);
        packed[i] = source < 0 ? 0 : static_cast<Accumulator<T>>(weights[source]);
      });
}

template <class Device, class T, int depth, int outputs>
Tile forward(const Exec<Device>& exec, const ConvProblem& problem) {
  // More rows share each load of a weight, until they no longer fit in registers.
  constexpr bool is_heavy = depth == 4 && (outputs == 1 || sizeof(T) == 8);
  constexpr int own_rows = is_heavy || runs_on_host<Exec<Device>> ? 2 : 4;
  const NarrowWeights layout{
      problem.groups, problem.out_channels, problem.neighbors.taps, problem.in_channels, depth,
      outputs};
  const auto packed = allocate_buffer<Accumulator<T>, Device>(exec, "convolve", layout.size());
  pack_weights(exec, static_cast<const T*>(problem.weights), layout, packed.data);

  NarrowForward<T, depth, outputs, own_rows> body{problem, 0};
  body.problem.weights = packed.data;
  const Owner aligned = align_input<Device>(exec, body.problem, body.input_pitch);
  for_each_piece_of<Device>(exec, body.problem, RowTable::padding_rows, [&] {
    for_each_index(exec, "lacuna::convolve::narrow", body.threads(), body);
  });
  return {own_rows, outputs};
}

template <class Device, class T, int depth, int outputs>
GradientTile gradient(const Exec<Device>& exec, const GradientProblem& problem) {
  constexpr int lanes = runs_on_host<Exec<Device>> ? 1 : narrow_lanes;
  constexpr int burst = depth * outputs == 1 ? 4 : (depth * outputs * sizeof(T) > 64 ? 1 : 2);
  NarrowGradient<T, depth, outputs, burst, lanes> body{problem, 0};
  const Owner aligned = align_input<Device>(exec, body.problem, body.input_pitch);
  const std::int64_t step =
      std::lcm(std::int64_t{problem.split_rows}, std::int64_t{RowTable::padding_rows});
  const auto run = [&] {
    for_each_index(exec, "lacuna::weight_gradient::narrow", body.threads(), body);
  };
  if (problem.neighbors.rows.bound == 0) {
    body.problem.row_table.quad_count = ceil_divide(problem.neighbors.taps, 4);
    run();
  } else {
    for_each_piece_of<Device>(exec, body.problem, step, run);
  }
  return {outputs, depth};
}

/// Calls `visit` with the scalar, the depth and the outputs of a thread, up to `most_outputs`. A
/// CPU only checks the method, and so has one number of outputs.
template <class Device, int most_outputs, class Problem, class Visitor>
auto with_shape(const Problem& problem, const Visitor& visit) {
  return with_scalar(problem.scalar, [&](auto scalar) {
    const auto with_outputs = [&](auto outputs) {
      return depth_for(problem.in_channels) == 4
                 ? visit(scalar, std::integral_constant<int, 4>(), outputs)
                 : visit(scalar, std::integral_constant<int, 1>(), outputs);
    };
    if constexpr (!runs_on_host<Exec<Device>>) {
      if (problem.out_channels == 1) return with_outputs(std::integral_constant<int, 1>());
      if (problem.out_channels > 4)
        return with_outputs(std::integral_constant<int, most_outputs>());
    }
    return with_outputs(std::integral_constant<int, 4>());
  });
}

}  // namespace

template <class Device>
Tile run_narrow(const Exec<Device>& exec, const ConvProblem& problem) {
  return with_shape<Device, 8>(problem, [&](auto scalar, auto depth, auto outputs) {
    return forward<Device, decltype(scalar), decltype(depth)::value, decltype(outputs)::value>(
        exec, problem);
  });
}

std::int64_t narrow_split_rows(const GradientProblem& problem) {
  constexpr int warps_wanted = 8192;
  const std::int64_t warps_per_split =
      std::int64_t{problem.groups} * ceil_divide(problem.neighbors.taps, 4) *
      (problem.in_channels / depth_for(problem.in_channels)) * ceil_divide(problem.out_channels, 4);
  return round_up(
      std::clamp<std::int64_t>(problem.capacity * warps_per_split / warps_wanted, 256, 1024),
      +RowTable::padding_rows);
}

template <class Device>
GradientTile run_narrow_gradient(const Exec<Device>& exec, const GradientProblem& problem) {
  return with_shape<Device, 4>(problem, [&](auto scalar, auto depth, auto outputs) {
    return gradient<Device, decltype(scalar), decltype(depth)::value, decltype(outputs)::value>(
        exec, problem);
  });
}

#define INSTANTIATE(Device)          \
  LACUNA_COMPILE(run_narrow<Device>) \
  LACUNA_COMPILE(run_narrow_gradient<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
