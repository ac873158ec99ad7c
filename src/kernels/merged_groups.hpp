#pragma once

#include <lacuna/core/device.hpp>

#include "kernels/gradient_problem.hpp"

#include <functional>

/// A tile is mostly padding for a group of a few channels. So adjacent groups run as one wider
/// group, whose weights are block-diagonal.
namespace lacuna::detail {

/// How many groups run as one. It is 1 if that would gain nothing.
int groups_to_merge(ScalarType scalar, int groups, int in_channels, int out_channels);

/// Has `run` compute `problem` with each `factor` groups as one.
template <class Device>
void run_merged(const Exec<Device>& exec, const ConvProblem& problem, int factor,
                const std::function<void(ConvProblem&)>& run);

/// The same for a weight gradient that is not yet cut into splits.
template <class Device>
void run_merged_gradient(const Exec<Device>& exec, const GradientProblem& problem, int factor,
                         const std::function<void(const GradientProblem&)>& run);

}  // namespace lacuna::detail
