#pragma once

#include "io/scan_files.hpp"

#include <string>

namespace lacuna::detail {

/// The bytes of a picture from above, with x to the right and y up. The highest point in each pixel
/// gives its colour. At least one point must be finite.
std::string top_view_png(const Points& points, const ClassIds& labels);

}  // namespace lacuna::detail
