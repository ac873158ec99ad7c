#pragma once

#include <lacuna/kernels/kernel.hpp>

#include "kernels/gradient_problem.hpp"

namespace lacuna::detail {

/// Takes any width and alignment. Returns the largest share of one thread.
Tile run_simd(const Exec<HostDevice>& exec, const ConvProblem& problem, Kernel kernel,
              bool is_depthwise);
GradientTile run_simd_gradient(const Exec<HostDevice>& exec, const GradientProblem& problem,
                               Kernel kernel, bool is_depthwise);

}  // namespace lacuna::detail
