#pragma once

#include <lacuna/nn/schedules.hpp>

#include <vector>

namespace lacuna::detail {

/// Numbers that tell one schedule from another. For the library's own they are its kind and its
/// arguments. For any other function they are its factors at some of the first `steps` steps, since
/// it may not be defined beyond those.
std::vector<double> schedule_settings(const nn::Schedule& schedule, std::int64_t steps);

}  // namespace lacuna::detail
