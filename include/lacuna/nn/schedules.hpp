#pragma once

#include <cstdint>
#include <functional>

namespace lacuna::nn {

/// The factor on the learning rate, given the number of steps taken so far.
using Schedule = std::function<double(std::int64_t steps)>;

/// Rises in a line over `warmup` steps, then falls along half a cosine to `last` at step `total`.
Schedule cosine_schedule(std::int64_t total, std::int64_t warmup = 0, double last = 0);

/// Rises likewise, then halves every `half_life` steps, down to `least`. It does not depend on the
/// length of the run, which can therefore be extended later.
Schedule halving_schedule(double half_life, std::int64_t warmup = 0, double least = 0);

/// Multiplies by `factor` every `period` steps.
Schedule step_schedule(std::int64_t period, double factor = 0.1);

}  // namespace lacuna::nn
