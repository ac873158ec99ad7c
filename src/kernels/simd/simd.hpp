#pragma once

#include "kernels/dispatch.hpp"
#include "kernels/gradient_problem.hpp"
#include "kernels/simd/instruction_sets.hpp"

namespace lacuna::detail {

/// Takes any width and alignment. Returns the largest share of one thread.
Tile run_simd(const Exec<HostDevice>& exec, const InstructionSet& instructions,
              const ConvProblem& problem, const KernelPlan& plan);
Tile run_simd_int8(const Exec<HostDevice>& exec, const InstructionSet& instructions,
                   const ConvProblem& problem, const KernelPlan& plan);
Tile run_simd_bfloat16(const Exec<HostDevice>& exec, const SimdRoutines<std::int32_t>& words,
                       const ConvProblem& problem, const KernelPlan& plan);
GradientTile run_simd_gradient(const Exec<HostDevice>& exec, const InstructionSet& instructions,
                               const GradientProblem& problem, const KernelPlan& plan);
/// Whether a planned weight gradient runs on that kernel, and so takes GradientProblem::ghosts.
bool reads_ghosts_apart(const GradientProblem& problem, const KernelPlan& plan);

}  // namespace lacuna::detail
