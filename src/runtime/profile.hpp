#pragma once

#include <lacuna/deploy/engine.hpp>

#include "runtime/executor.hpp"

namespace lacuna::detail {

/// Runs a frame at its exact sizes, and times each node that makes features. The sets and maps that
/// were made since the last one count as its maps.
std::vector<LayerReport> profile_frame(const Instance& exec, const Executor& executor,
                                       FrameValues inputs);

}  // namespace lacuna::detail
