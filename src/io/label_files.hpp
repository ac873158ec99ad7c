#pragma once

#include "io/scan_files.hpp"

#include <array>
#include <cstdint>
#include <string>

/// Writing one class id for each point. Failures throw FileError, and leave no partial file.
namespace lacuna::detail {

using Colour = std::array<std::uint8_t, 3>;

/// The same for an id in every file.
Colour colour_of(std::int32_t class_id);

/// Throws unless write_labels() knows the extension and can make the file.
void check_label_path(const std::string& path);

/// By the extension: `.label`, `.npy` of int32, a coloured `.ply`, or a top view as `.png`.
void write_labels(const std::string& path, const Points& points, const ClassIds& labels);

}  // namespace lacuna::detail
