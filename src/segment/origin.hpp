#pragma once

#include "io/scan_files.hpp"

/// Where a scan lies. Each function needs a finite point, and looks at no others.
namespace lacuna::segment {

/// Whether the origin is several times further from the points than they are from each other.
bool is_far_from_origin(const detail::Points& points);

/// Axis by axis.
detail::Position median_of(const detail::Points& points);

/// Moves the median point to the origin.
void centre(detail::Points& points);

/// The occupied cubes of this size, on a grid that moves with the points.
std::size_t count_cubes(const detail::Points& points, double size);

}  // namespace lacuna::segment
