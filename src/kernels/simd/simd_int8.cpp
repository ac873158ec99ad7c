#include "kernels/pad_channels.hpp"
#include "kernels/simd/block_convolution.hpp"
#include "kernels/simd/simd.hpp"

namespace lacuna::detail {
namespace {

/// [1 + input row][group]: the sum of the channels. The row before the first, `not_found`, has 0.
Buffer<std::int32_t> sum_channels(const Exec<HostDevice>& exec, const ConvProblem& problem) {
  const int groups = problem.groups;
  const int channels = problem.in_channels;
  const auto sums = allocate_buffer<std::int32_t, HostDevice>(
      exec, "convolve", (problem.input_rows.bound + std::int64_t{1}) * groups);
  std::fill_n(sums.data, groups, 0);
  for_each_index(exec, "lacuna::convolve::sum_channels",
                 std::int64_t{problem.input_rows.get()} * groups, [&](std::int64_t line) {
                   const auto* const values =
                       static_cast<const std::int8_t*>(problem.input) + line * channels;
                   sums.data[groups + line] = std::accumulate(values, values + channels, 0);
                 });
  return sums;
}

}  // namespace

Tile run_simd_int8(const Exec<HostDevice>& exec, const InstructionSet& instructions,
                   const ConvProblem& problem, const KernelPlan& plan) {
  const Int8Routines& routines = instructions.int8;
  ConvProblem in_words = problem;
  const Owner padded_copies = pad_channels<HostDevice>(exec, in_words);
  in_words.in_channels /= 4;

  const auto line_sums =
      routines.shifts_weights ? sum_channels(exec, problem) : Buffer<std::int32_t>();
  const Neighbors& neighbors = problem.neighbors;
  const auto finish = [&](std::int32_t slot, const Panel& panel, const std::int32_t* sums) {
    std::int32_t inputs = 0;
    for (int tap = 0; routines.shifts_weights && tap < neighbors.taps; ++tap) {
      inputs += line_sums.data[(neighbors.input_row(slot, tap) + std::int64_t{1}) * problem.groups +
                               panel.group];
    }
    routines.finish(problem, neighbors.output_row(slot), panel.first_channel, panel.channels, sums,
                    static_cast<std::int32_t>(128U * inputs));
  };
  const auto sign_bits = static_cast<std::int32_t>(0x80808080U);
  return BlockConvolution<std::int32_t>(in_words, routines.words, false,
                                        routines.shifts_weights ? sign_bits : 0)
      .run(exec, BetweenBlocks(plan.between_blocks), finish);
}

}  // namespace lacuna::detail
