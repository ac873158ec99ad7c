#pragma once

#include "runtime/executor.hpp"

namespace lacuna::detail {

/// Executor::run() on inputs that are first balanced between their ranks. The sparse outputs and
/// their sets come back with the owners and the order that they would have had without that. The
/// plan must not wait, since only then do its sets follow from the inputs' cells alone.
FrameValues run_balanced(const Instance& exec, const Executor& executor, FrameValues inputs);

}  // namespace lacuna::detail
