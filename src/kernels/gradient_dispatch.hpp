#pragma once

#include "kernels/dispatch.hpp"
#include "kernels/gradient_problem.hpp"

#include <functional>

/// Running a weight gradient on the family of kernels that plan_kernel() picked.
namespace lacuna::detail {

/// Empty for a SIMD kernel.
std::vector<GradientTile> gradient_tiles_of(Kernel kernel, ScalarType scalar);

/// Writes the weight gradient to `problem.sums`. `stored_pairs` gives the lists of all taps, and is
/// called only if the kernel needs them and `problem.neighbors` has a table. A caller that has cut
/// the splits itself gets the sums of each instead.
template <class Device>
KernelChoice run_gradient_kernel(const Exec<Device>& exec, GradientProblem problem, KernelPlan plan,
                                 const std::function<PairLists()>& stored_pairs);

}  // namespace lacuna::detail
