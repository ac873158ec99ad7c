#include "segment/origin.hpp"

namespace lacuna::segment {
namespace {

/// Stray points, such as those that a scanner leaves at zero, do not count.
struct Spread {
  double median;
  double width;
};

Spread spread_of(const detail::Points& points, int axis) {
  std::vector<double> values;
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (points.is_finite(p)) values.push_back(points.positions[p][axis]);
  }
  const auto ranked = [&values](std::size_t rank) {
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    return values[rank];
  };
  const std::size_t strays = values.size() / 100;
  return {ranked(values.size() / 2), ranked(values.size() - 1 - strays) - ranked(strays)};
}

}  // namespace

bool is_far_from_origin(const detail::Points& points) {
  double distance = 0;
  double width = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const Spread spread = spread_of(points, axis);
    distance = std::max(distance, std::abs(spread.median));
    width = std::max(width, spread.width);
  }
  return distance > 4 * width;
}

void centre(detail::Points& points) {
  for (int axis = 0; axis < 3; ++axis) {
    const double median = spread_of(points, axis).median;
    for (detail::Position& position : points.positions) position[axis] -= median;
  }
}

}  // namespace lacuna::segment
