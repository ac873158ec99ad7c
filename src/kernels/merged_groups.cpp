#include "kernels/merged_groups.hpp"

#include "core/buffer.hpp"
#include "core/copy_bytes.hpp"
#include "core/instantiate.hpp"
#include "core/runs.hpp"
#include "kernels/epilogue.hpp"

namespace lacuna::detail {
namespace {

/// Where the weights of a group lie among those of the merged groups.
struct Diagonal {
  int factor;
  int in_channels;
  std::int64_t group_lines;  ///< one for each output channel and tap

  [[nodiscard]] LACUNA_INLINE int first_input(std::int64_t line) const {
    return static_cast<int>(line / group_lines % factor) * in_channels;
  }
};

template <class Problem>
Diagonal diagonal_of(const Problem& problem, int factor) {
  return {factor, problem.in_channels, std::int64_t{problem.out_channels} * problem.neighbors.taps};
}

template <class Problem>
Problem merged(Problem problem, int factor) {
  problem.groups /= factor;
  problem.in_channels *= factor;
  problem.out_channels *= factor;
  return problem;
}

/// The zeros between the groups turn one group's infinity or NaN into a NaN in the others. So each
/// NaN of the output is worked out again from its own group.
template <class T>
struct RedoNaNs {
  using Sum = Accumulator<T>;
  ConvProblem problem;

  KOKKOS_INLINE_FUNCTION void redo(std::int32_t slot, std::int32_t row, int channel) const {
    const int group = channel / problem.out_channels;
    const int inputs = problem.in_channels;
    const T* filter = static_cast<const T*>(problem.weights) +
                      std::int64_t{channel} * problem.neighbors.taps * inputs;
    Sum sum[1] = {0};
    for (int tap = 0; tap < problem.neighbors.taps; ++tap, filter += inputs) {
      const std::int64_t source = problem.neighbors.input_row(slot, tap);
      if (source == not_found) continue;
      const T* const input =
          static_cast<const T*>(problem.input) + (source * problem.groups + group) * inputs;
      for (int c = 0; c < inputs; ++c)
        sum[0] += static_cast<Sum>(input[c]) * static_cast<Sum>(filter[c]);
    }
    finish_row<T, 1, 1>(problem, row, group, channel % problem.out_channels, 0, sum);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace place) const {
    const auto slot = static_cast<std::int32_t>(place.row);
    const std::int32_t row = problem.neighbors.output_row(slot);
    const std::int64_t first = std::int64_t{row} * problem.groups * problem.out_channels;
    const auto values =
        load_run<Sum>(static_cast<const T*>(problem.output) + first + place.channel, place.count);
    std::uint32_t lanes = 0;
    LACUNA_EACH_LANE(i) lanes |= std::isnan(values[i]) ? 1U << i : 0;
    for (; lanes != 0; lanes &= lanes - 1) redo(slot, row, place.channel + lowest_bit(lanes));
  }
};

template <class Device>
Buffer<char> spread_weights(const Exec<Device>& exec, const ConvProblem& problem, int factor) {
  const Diagonal diagonal = diagonal_of(problem, factor);
  const int value_bytes = size_of(problem.scalar);
  const int line_bytes = problem.in_channels * value_bytes;
  auto spread = allocate_bytes<Device>(exec, "convolve",
                                       problem.groups * diagonal.group_lines * factor * line_bytes);
  const auto* const from = static_cast<const char*>(problem.weights);
  char* const to = spread.data;
  for_each_index(
      exec, "lacuna::convolve::spread_weights", spread.size, KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t line = i / (std::int64_t{factor} * line_bytes);
        const std::int64_t byte =
            i - line * factor * line_bytes - std::int64_t{diagonal.first_input(line)} * value_bytes;
        to[i] = byte >= 0 && byte < line_bytes ? from[line * line_bytes + byte] : char{0};
      });
  return spread;
}

template <class Sum, class Space>
void keep_diagonal(const Space& exec, Diagonal diagonal, std::int64_t count, const Sum* wide,
                   Sum* sums) {
  for_each_index(
      exec, "lacuna::weight_gradient::keep_diagonal", count, KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t line = i / diagonal.in_channels;
        sums[i] = wide[line * diagonal.factor * diagonal.in_channels + diagonal.first_input(line) +
                       i % diagonal.in_channels];
      });
}

}  // namespace

int groups_to_merge(ScalarType scalar, int groups, int in_channels, int out_channels) {
  // Tiles cost the least for each channel where a row fills a line of the cache.
  const int widest = smaller(128 / size_of(scalar), 64);
  const int side = larger(in_channels, out_channels);
  int factor = 4 * side <= widest ? widest / side : 1;
  while (groups % factor != 0) --factor;
  return factor;
}

template <class Device>
void run_merged(const Exec<Device>& exec, const ConvProblem& problem, int factor,
                const std::function<void(ConvProblem&)>& run) {
  const Buffer<char> weights = spread_weights<Device>(exec, problem, factor);
  ConvProblem wide = merged(problem, factor);
  wide.weights = weights.data;
  if (problem.scalar == ScalarType::i8) return run(wide);

  const int channels = problem.groups * problem.out_channels;
  ConvProblem own = problem;
  Buffer<char> residual;
  if (problem.residual == problem.output) {
    residual = allocate_bytes<Device>(
        exec, "convolve",
        std::int64_t{problem.neighbors.rows.bound} * channels * size_of(problem.scalar));
    const ByteCopy region{problem.residual, residual.data, residual.size};
    copy_bytes<Device>(exec, &region, 1);
    own.residual = residual.data;
  }
  run(wide);
  with_scalar(problem.scalar, [&](auto zero) {
    for_each_run(exec, "lacuna::convolve::redo_nans", problem.neighbors.rows, channels,
                 RedoNaNs<decltype(zero)>{own});
  });
}

template <class Device>
void run_merged_gradient(const Exec<Device>& exec, const GradientProblem& problem, int factor,
                         const std::function<void(const GradientProblem&)>& run) {
  GradientProblem wide = merged(problem, factor);
  wide.in_pitch = wide.in_channels;
  wide.out_pitch = wide.out_channels;
  with_scalar(problem.scalar, [&](auto zero) {
    using Sum = Accumulator<decltype(zero)>;
    const auto sums =
        allocate_buffer<Sum, Device>(exec, "convolve_weight_gradient", wide.weight_count());
    wide.sums = sums.data;
    run(wide);
    keep_diagonal(exec, diagonal_of(problem, factor), problem.weight_count(), sums.data,
                  static_cast<Sum*>(problem.sums));
  });
}

#define INSTANTIATE(Device)          \
  LACUNA_COMPILE(run_merged<Device>) \
  LACUNA_COMPILE(run_merged_gradient<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
