// With one channel to a group there is no matrix product. A thread owns a chunk of one output row,
// and reads weights that were first transposed to [tap][channel].

#include "kernels/portable/portable.hpp"

#include "core/allocate.hpp"
#include "core/instantiate.hpp"
#include "kernels/epilogue.hpp"

namespace lacuna::detail {
namespace {

template <class T, int length, class Space>
Tile sum_taps(const Space& exec, ConvProblem problem) {
  using Sum = Accumulator<T>;
  using Run = Pack<T, length>;
  const int runs = problem.out_channels / length;
  for_each_index(
      exec, "lacuna::convolve::depthwise", std::int64_t{problem.neighbors.rows.bound} * runs,
      KOKKOS_LAMBDA(std::int64_t i) {
        constexpr int group = Neighbors::group;
        const Neighbors& neighbors = problem.neighbors;
        const auto slot = static_cast<std::int32_t>(i / runs);
        if (slot >= neighbors.rows.get()) return;
        const auto run = static_cast<int>(i - std::int64_t{slot} * runs);

        Sum sums[length] = {};
        for (int first_tap = 0; first_tap < neighbors.taps; first_tap += group) {
          std::uint32_t taps = neighbors.tile_mask(slot / group * group, group, first_tap);
          for (; taps != 0; taps &= taps - 1) {
            const int tap = first_tap + lowest_bit(taps);
            const std::int64_t row = neighbors.input_row(slot, tap);
            if (row == not_found) continue;
            const Run input = static_cast<const Run*>(problem.input)[row * runs + run];
            const Run weight = static_cast<const Run*>(problem.weights)[tap * runs + run];
            LACUNA_UNROLL
            for (int c = 0; c < length; ++c) {
              sums[c] += static_cast<Sum>(input.values[c]) * static_cast<Sum>(weight.values[c]);
            }
          }
        }
        finish_row<T, 1, length>(problem, neighbors.output_row(slot), 0, run * length, 0, sums);
      });
  return {1, length};
}

template <class T, class Device>
Tile run(const Exec<Device>& exec, ConvProblem problem) {
  const std::int64_t channels = problem.groups;
  const std::int64_t taps = problem.neighbors.taps;
  const auto by_tap = allocate_vector<T, Device>(exec, "convolve", taps * channels);
  T* const transposed = by_tap.data();
  const T* const weights = static_cast<const T*>(problem.weights);
  for_each_index(
      exec, "lacuna::convolve::transpose_weights", taps * channels, KOKKOS_LAMBDA(std::int64_t i) {
        transposed[i] = weights[i % channels * taps + i / channels];
      });

  problem.weights = transposed;
  problem.out_channels = problem.groups;
  problem.groups = 1;
  constexpr int length = chunk_bytes / sizeof(T);
  const bool in_chunks = channels % length == 0 && is_aligned(problem.input, chunk_bytes);
  return in_chunks ? sum_taps<T, length>(exec, problem) : sum_taps<T, 1>(exec, problem);
}

}  // namespace

template <class Device>
Tile run_portable_depthwise(const Exec<Device>& exec, const ConvProblem& problem) {
  return with_scalar(problem.scalar,
                     [&](auto scalar) { return run<decltype(scalar), Device>(exec, problem); });
}

#define INSTANTIATE(Device) \
  template Tile run_portable_depthwise<Device>(const Exec<Device>&, const ConvProblem&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
