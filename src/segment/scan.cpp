#include "segment/scan.hpp"

#include <cfloat>

namespace lacuna::segment {

Scan::Rows Scan::read(std::size_t first, std::size_t count) const {
  const detail::points::Table part = rows_of(table, first, count);
  Rows rows{detail::points_of(part, features), {}};
  detail::Points& points = rows.points;
  const auto converted = [&](std::size_t column, std::size_t row) {
    double value = part.columns[column][row];
    if (const auto scale = scales.find(column); scale != scales.end()) value *= scale->second;
    if (const auto shift = shifts.find(column); shift != shifts.end()) value += shift->second;
    return value;
  };
  for (std::size_t p = 0; p < points.size() && !(scales.empty() && shifts.empty()); ++p) {
    for (int axis = 0; axis < 3; ++axis) points.positions[p][axis] = converted(part.axes[axis], p);
    for (std::size_t k = 0; k < features.size(); ++k) {
      const double value = converted(features[k], p);
      points.features[p * features.size() + k] =
          std::abs(value) <= FLT_MAX ? static_cast<float>(value) : NAN;
    }
  }
  if (stand_in) {
    points.channels = 1;
    points.features.assign(points.size(), *stand_in);
  }
  if (label_column) rows.labels = detail::labels_in(part, *label_column, points);
  if (label_file) rows.labels = detail::labels_in(rows_of(*label_file, first, count), 0, points);
  return rows;
}

}  // namespace lacuna::segment
