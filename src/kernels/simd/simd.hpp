#pragma once

#include <lacuna/kernels/kernel.hpp>

#include "kernels/conv_problem.hpp"

namespace lacuna::detail {

/// Takes any width and alignment. Returns the largest share of one thread.
Tile run_simd(const Exec<HostDevice>& exec, const ConvProblem& problem, Kernel kernel,
              bool is_depthwise);

}  // namespace lacuna::detail
