// bfloat16 runs as words of two adjacent input channels. The sums are floats, which only the
// routines look at, and whose zero has the bits of an integer's.

#include "kernels/pad_channels.hpp"
#include "kernels/simd/block_convolution.hpp"
#include "kernels/simd/simd.hpp"

namespace lacuna::detail {

Tile run_simd_bfloat16(const Exec<HostDevice>& exec, const SimdRoutines<std::int32_t>& words,
                       const ConvProblem& problem, const KernelPlan& plan) {
  ConvProblem in_words = problem;
  const Owner padded_copies = pad_channels<HostDevice>(exec, in_words);
  in_words.in_channels /= 2;

  const auto finish_row = avx512_instructions()->routines<bfloat16>().finish;
  const auto at = [](const void* values, std::int64_t offset) {
    return values == nullptr ? nullptr : static_cast<const bfloat16*>(values) + offset;
  };
  const auto finish = [&](std::int32_t slot, const Panel& panel, std::int32_t* sums) {
    const std::int64_t row = problem.neighbors.output_row(slot);
    const std::int64_t offset = row * problem.groups * problem.out_channels + panel.first_channel;
    finish_row(reinterpret_cast<float*>(sums), panel.channels,
               at(problem.bias, panel.first_channel), at(problem.residual, offset),
               problem.activation, static_cast<bfloat16*>(problem.output) + offset);
  };
  return BlockConvolution<std::int32_t>(in_words, words, false)
      .run(exec, BetweenBlocks(plan.between_blocks), finish);
}

}  // namespace lacuna::detail
