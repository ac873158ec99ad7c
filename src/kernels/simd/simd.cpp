#include "kernels/simd/simd.hpp"

#include "kernels/overflow.hpp"
#include "kernels/simd/block_convolution.hpp"

namespace lacuna::detail {

Tile run_simd(const Exec<HostDevice>& exec, const InstructionSet& instructions,
              const ConvProblem& problem, const KernelPlan& plan) {
  return with_scalar(problem.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    const SimdRoutines<T> routines = instructions.routines<T>();
    const auto at = [](const void* values, std::int64_t offset) {
      return values == nullptr ? nullptr : static_cast<const T*>(values) + offset;
    };
    const auto finish = [&](std::int32_t slot, const Panel& panel, Accumulator<T>* sums) {
      const std::int64_t row = problem.neighbors.output_row(slot);
      const std::int64_t offset = row * problem.groups * problem.out_channels + panel.first_channel;
      T* const output = static_cast<T*>(problem.output) + offset;
      routines.finish(sums, panel.channels, at(problem.bias, panel.first_channel),
                      at(problem.residual, offset), problem.activation, output);
      if constexpr (std::is_same_v<T, half>)
        flag_non_finite(problem.overflow, output, panel.channels);
    };
    return BlockConvolution<T>(problem, routines, plan.is_depthwise)
        .run(exec, BetweenBlocks(plan.between_blocks), finish);
  });
}

}  // namespace lacuna::detail
