#include "segment/origin.hpp"

#include "io/digest.hpp"

#include <optional>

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

detail::Position median_of(const detail::Points& points) {
  return {spread_of(points, 0).median, spread_of(points, 1).median, spread_of(points, 2).median};
}

void centre(detail::Points& points) {
  const detail::Position median = median_of(points);
  for (detail::Position& position : points.positions) {
    for (int axis = 0; axis < 3; ++axis) position[axis] -= median[axis];
  }
}

std::size_t count_cubes(const detail::Points& points, double size) {
  std::optional<detail::Position> origin;
  std::vector<std::int64_t> keys;
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (!points.is_finite(p)) continue;
    detail::Position cube = points.positions[p];
    if (!origin) origin = cube;
    for (int axis = 0; axis < 3; ++axis)
      cube[axis] = std::floor((cube[axis] - (*origin)[axis]) / size + 0.5);
    keys.push_back(detail::Digest().add(&cube, sizeof cube).value());
  }
  std::sort(keys.begin(), keys.end());
  return std::unique(keys.begin(), keys.end()) - keys.begin();
}

}  // namespace lacuna::segment
