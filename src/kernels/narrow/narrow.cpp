#include "kernels/narrow/narrow.hpp"

#include "coords/make_row_table.hpp"
#include "core/instantiate.hpp"
#include "kernels/cuda/direct_launch.hpp"
#include "kernels/cuda/tensor_cores.hpp"
#include "kernels/narrow/bodies.hpp"
#include "kernels/pad_channels.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
#include "kernels/narrow/shared_weights.cuh"
#endif

#include <numeric>

namespace lacuna::detail {
namespace {

/// On the fly, neighbours are looked up for a piece of the rows at a time, in about this much room.
constexpr std::int64_t looked_up_entries = std::int64_t{1} << 22;

int depth_for(int in_channels) { return in_channels % 4 == 0 ? 4 : 1; }

/// Matrix units overtake plain multiply-adds early, above all for the 16-bit types. Many groups
/// would make the threads read scattered runs.
bool suits_multiply_adds(const Operands& operands, const Hardware& hardware) {
  const bool has_matrix_units =
      operands.scalar == ScalarType::f32 ? hardware.has_fast_tf32 : hardware.cuda_generation >= 8;
  int most_products = operands.scalar == ScalarType::f32 && !operands.is_weight_gradient ? 64 : 32;
  // Inputs that are not in fours take a pass each.
  if (size_of(operands.scalar) == 2)
    most_products = operands.is_weight_gradient && operands.in_channels % 4 != 0 ? 4 : 16;
  if (!has_matrix_units) most_products = 256;
  return !hardware.is_cpu && operands.groups < 4 &&
         larger(operands.in_channels, operands.out_channels) <= 16 &&
         operands.in_channels * operands.out_channels <= most_products;
}

/// The form on tensor cores, or null if the layer is not for it.
const TensorCoreKernel* find_tensor_core_form([[maybe_unused]] const Operands& operands,
                                              [[maybe_unused]] const Hardware& hardware) {
#if defined(LACUNA_HAS_MMA_SYNC)
  if (hardware.cuda_generation < 8 || size_of(operands.scalar) != 2 || operands.groups != 1 ||
      operands.in_channels * 2 > chunk_bytes || operands.is_weight_gradient ||
      suits_multiply_adds(operands, hardware)) {
    return nullptr;
  }
  for (const TensorCoreKernel& compiled : mma_narrow_kernels(operands.scalar)) {
    if (operands.out_channels <= compiled.tile.channels) return &compiled;
  }
#endif
  return nullptr;
}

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
Owner align_input(const Exec<Device>& exec, Problem& problem, std::uint32_t& row_bytes) {
  std::int32_t pitch = problem.groups * problem.in_channels;
  const int run_bytes =
      smaller(depth_for(problem.in_channels) * size_of(problem.scalar), chunk_bytes);
  Owner copy;
  if (!is_aligned(problem.input, run_bytes))
    copy = pad_rows<Device>(exec, problem.scalar, problem.input_rows, 1, problem.input, pitch);
  row_bytes = pitch * size_of(problem.scalar);
  return copy;
}

template <class Space, class Layout>
void pack_weights(const Space& exec, Layout layout, typename Layout::Line* packed) {
  for_each_index(
      exec, "lacuna::convolve::pack_weights", layout.lines(),
      KOKKOS_LAMBDA(std::int64_t i) { packed[i] = layout.line(i); });
}

template <class Device, class T, int depth, int outputs>
Tile forward(const Exec<Device>& exec, const ConvProblem& problem) {
  // More rows share each load of a weight, until they no longer fit in registers.
  constexpr bool is_heavy = depth == 4 && (outputs == 1 || sizeof(T) == 8);
  constexpr int own_rows = is_heavy || runs_on_host<Exec<Device>> ? 2 : 4;
  using Layout = NarrowWeights<T, depth, outputs>;
  const Layout layout{static_cast<const T*>(problem.weights), problem.groups, problem.out_channels,
                      problem.neighbors.taps, problem.in_channels};
  NarrowForward<T, depth, outputs, own_rows> body{problem, 0};
  const Owner aligned = align_input<Device>(exec, body.problem, body.row_bytes);
  const auto run = [&](const std::function<void()>& piece) {
    for_each_piece_of<Device>(exec, body.problem, RowTable::padding_rows, piece);
    return Tile{own_rows, outputs};
  };
#if defined(KOKKOS_ENABLE_CUDA)
  if constexpr (!runs_on_host<Exec<Device>>) {
    if (fits_shared_memory(layout))
      return run([&] { launch_with_shared_weights(exec, body, layout); });
  }
#endif
  const auto packed =
      allocate_buffer<typename Layout::Line, Device>(exec, "convolve", layout.lines());
  pack_weights(exec, layout, packed.data);
  body.problem.weights = packed.data;
  return run([&] { for_each_index(exec, "lacuna::convolve::narrow", body.threads(), body); });
}

template <class Device>
Tile forward_on_tensor_cores(const Exec<Device>& exec, ConvProblem problem,
                             const TensorCoreKernel& compiled) {
  const Owner padded = pad_channels<Device>(exec, problem);
  for_each_piece_of<Device>(exec, problem, RowTable::padding_rows, [&] {
    launch_directly(exec, "convolve", [&](CUstream_st* stream) {
      return compiled.launch(problem, processor_count(exec), stream);
    });
  });
  return compiled.tile;
}

template <class Device, class T, int depth, int outputs>
GradientTile gradient(const Exec<Device>& exec, const GradientProblem& problem) {
  constexpr int lanes = runs_on_host<Exec<Device>> ? 1 : narrow_lanes;
  constexpr int burst = depth * outputs == 1 ? 4 : (depth * outputs * sizeof(T) > 64 ? 1 : 2);
  NarrowGradient<T, depth, outputs, burst, lanes> body{problem, 0};
  const Owner aligned = align_input<Device>(exec, body.problem, body.row_bytes);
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

bool suits_narrow(const Operands& operands, const Hardware& hardware) {
  return suits_multiply_adds(operands, hardware) ||
         find_tensor_core_form(operands, hardware) != nullptr;
}

template <class Device>
Tile run_narrow(const Exec<Device>& exec, const ConvProblem& problem) {
  if (const auto* compiled = find_tensor_core_form(operands_of(problem, false), hardware_of(exec)))
    return forward_on_tensor_cores<Device>(exec, problem, *compiled);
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
