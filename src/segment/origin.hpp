#pragma once

#include "io/scan_files.hpp"

/// The network sees heights and distances from the origin, and scans are turned about it. That
/// suits a sensor's own frame, but not map coordinates. Both functions need a finite point.
namespace lacuna::segment {

/// Whether the origin is several times further from the points than they are from each other.
bool is_far_from_origin(const detail::Points& points);

/// Moves the median point to the origin.
void centre(detail::Points& points);

}  // namespace lacuna::segment
