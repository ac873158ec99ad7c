#pragma once

#include <lacuna/core/device.hpp>

#include "kernels/gradient_problem.hpp"

#include <vector>

namespace lacuna::detail {

std::vector<Tile> portable_tiles();

/// The input and the weights must be made of whole, aligned chunks.
template <class Device>
void run_portable(const Exec<Device>& exec, const ConvProblem& problem, Tile tile);

/// For groups of one input and one output channel. Returns the share of one thread.
template <class Device>
Tile run_portable_depthwise(const Exec<Device>& exec, const ConvProblem& problem);

std::vector<GradientTile> portable_gradient_tiles();

/// Rows must be made of whole, aligned chunks, except for the depthwise tile of 1 by 1.
template <class Device>
void run_portable_gradient(const Exec<Device>& exec, const GradientProblem& problem,
                           GradientTile tile);

}  // namespace lacuna::detail
