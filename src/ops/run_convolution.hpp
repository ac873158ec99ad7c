#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>

#include "core/buffer.hpp"
#include "distributed/postponed_work.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/gradient_problem.hpp"

/// From a checked problem and its two sets to kernels, on one rank or across a halo.
namespace lacuna::detail {

template <class Device>
struct ConvSets {
  const CoordinateSet<Device>& input;
  const Geometry& geometry;
  const CoordinateSet<Device>& output;
  Algorithm algorithm;
};

/// For PrunedShape. It waits only for the deferred checks of a distributed set.
template <class Device>
std::int64_t rows_of_all_ranks(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  return set.communicator().is_distributed() ? set.global_rows(exec) : set.capacity();
}

/// These fill in the problem's rows and neighbours.
template <class Device>
KernelChoice run_convolution(const Exec<Device>& exec, const ConvSets<Device>& sets,
                             const ConvProblem& problem, KernelPlan plan);

/// Sums over this rank's output rows only, unless the sums are reproducible. With a halo or such
/// sums, it only sends the ghosts and returns the rest of the work, which needs the problem's
/// arrays and any `report`. Otherwise, given an owner of those `arrays`, it may run on the thread's
/// SideStream.
template <class Device>
PostponedWork::Work run_weight_gradient(const Exec<Device>& exec, const ConvSets<Device>& sets,
                                        const GradientProblem& problem, KernelPlan plan,
                                        KernelChoice* report, const Owner& arrays);

}  // namespace lacuna::detail
