#pragma once

#include "kernels/simd/simd.hpp"

/// The forms of the SIMD kernels for one group of a few channels.
namespace lacuna::detail {

/// It gives the bits of run_simd(), so it may look at the rows. Returns nothing, and writes
/// nothing, for a problem on which it would be slower.
std::optional<Tile> try_simd_narrow(const Exec<HostDevice>& exec,
                                    const InstructionSet& instructions, const ConvProblem& problem,
                                    const KernelPlan& plan);

/// Its sums have an order of their own, so this looks at the channels alone.
inline bool has_narrow_gradient(const GradientProblem& problem) {
  return problem.groups == 1 &&
         larger(problem.in_channels, problem.out_channels) <= most_correlated_channels;
}

GradientTile run_simd_narrow_gradient(const Exec<HostDevice>& exec,
                                      const InstructionSet& instructions,
                                      const GradientProblem& problem, const KernelPlan& plan);

}  // namespace lacuna::detail
