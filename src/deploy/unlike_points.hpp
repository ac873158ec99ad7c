#pragma once

#include <lacuna/deploy/preprocessing.hpp>

namespace lacuna::detail {

/// A network gives confident and wrong classes for points in other units than it learnt from, so
/// this throws InvalidArgument for them. `sample` has a row for each of some points: its measures,
/// and then the distance between neighbouring values of its position's type. That is NaN for a
/// point that is not finite.
void refuse_unlike_points(const char* operation, const Preprocessing& preprocessing,
                          const std::vector<double>& sample);

}  // namespace lacuna::detail
