// With one channel to a group there is no matrix product. A thread owns a chunk of one output row,
// and reads weights that were first transposed to [tap][channel].

#include "kernels/portable/portable.hpp"

#include "core/allocate.hpp"
#include "core/instantiate.hpp"
#include "kernels/epilogue.hpp"
#include "kernels/pad_channels.hpp"

namespace lacuna::detail {
namespace {

template <class T, class Space>
Tile sum_taps(const Space& exec, ConvProblem problem) {
  constexpr int length = chunk_bytes / sizeof(T);
  using Sum = Accumulator<T>;
  using Run = Pack<T, length>;
  const int runs = problem.in_channels / length;
  for_each_index(
      exec, "lacuna::convolve::depthwise", std::int64_t{problem.neighbors.rows.bound} * runs,
      KOKKOS_LAMBDA(std::int64_t i) {
        constexpr int group = Neighbors::group;
        // A GPU thread asks for this many rows before it waits for any.
        constexpr int burst = runs_on_host<Space> ? 1 : 4;
        const Neighbors& neighbors = problem.neighbors;
        const auto slot = static_cast<std::int32_t>(
            fits_int32(i) ? static_cast<std::uint32_t>(i) / runs : i / runs);
        if (slot >= neighbors.rows.get()) return;
        const auto run = static_cast<int>(i - std::int64_t{slot} * runs);

        Sum sums[length] = {};
        for (int first_tap = 0; first_tap < neighbors.taps; first_tap += group) {
          std::uint32_t taps = neighbors.tile_mask(slot / group * group, group, first_tap);
          while (taps != 0) {
            int tap[burst];
            std::int32_t rows[burst];
            Run inputs[burst];
            LACUNA_UNROLL
            for (int t = 0; t < burst; ++t, taps &= taps - 1) {
              tap[t] = taps != 0 ? first_tap + lowest_bit(taps) : 0;
              rows[t] = taps != 0 ? neighbors.input_row(slot, tap[t]) : not_found;
            }
            LACUNA_UNROLL
            for (int t = 0; t < burst; ++t) {
              inputs[t] =
                  rows[t] == not_found
                      ? Run{}
                      : static_cast<const Run*>(problem.input)[std::int64_t{rows[t]} * runs + run];
            }
            LACUNA_UNROLL
            for (int t = 0; t < burst; ++t) {
              if (rows[t] == not_found) continue;
              const Run weight = static_cast<const Run*>(problem.weights)[tap[t] * runs + run];
              LACUNA_UNROLL
              for (int c = 0; c < length; ++c) {
                sums[c] +=
                    static_cast<Sum>(inputs[t].values[c]) * static_cast<Sum>(weight.values[c]);
              }
            }
          }
        }
        finish_row<T, 1, length>(problem, neighbors.output_row(slot), 0, run * length, 0, sums);
      });
  return {1, length};
}

template <class T, class Device>
Tile run(const Exec<Device>& exec, ConvProblem problem) {
  problem.in_channels = problem.out_channels = problem.groups;
  problem.groups = 1;
  const Owner padded = pad_rows<Device>(exec, problem.scalar, problem.input_rows, 1, problem.input,
                                        problem.in_channels);

  const std::int64_t channels = problem.out_channels;
  const std::int64_t pitch = problem.in_channels;
  const std::int64_t taps = problem.neighbors.taps;
  const auto by_tap = allocate_vector<T, Device>(exec, "convolve", taps * pitch);
  T* const transposed = by_tap.data();
  const T* const weights = static_cast<const T*>(problem.weights);
  for_each_index(
      exec, "lacuna::convolve::transpose_weights", taps * pitch, KOKKOS_LAMBDA(std::int64_t i) {
        transposed[i] = i % pitch < channels ? weights[i % pitch * taps + i / pitch] : T{};
      });
  problem.weights = transposed;
  return sum_taps<T>(exec, problem);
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
