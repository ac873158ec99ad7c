#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

/// Lidar scans and their labels. Failures throw FileError, naming the file.
namespace lacuna::detail {

struct Point {
  std::array<double, 3> position;
  float intensity;

  [[nodiscard]] bool is_finite() const {
    return std::isfinite(position[0]) && std::isfinite(position[1]) && std::isfinite(position[2]) &&
           std::isfinite(intensity);
  }
};

using Points = std::vector<Point>;
using ClassIds = std::vector<std::int32_t>;

/// Whether `path` ends so, in any letter case.
bool has_extension(const std::string& path, const std::string& extension);

/// Rows of float32 that start with x, y and z. Refuses bytes that cannot be such rows.
std::vector<float> read_raw_points(const std::string& path, int columns);

/// KITTI's `.bin`: float32 x, y, z and intensity. Points that are not finite keep their places.
Points read_scan(const std::string& path);

/// SemanticKITTI's `.label`: a uint32 for each point, whose low 16 bits are its class.
ClassIds read_labels(const std::string& path, std::size_t points, const std::string& scan_path);

}  // namespace lacuna::detail
