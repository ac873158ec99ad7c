#pragma once

#include "io/points/table.hpp"

#include <algorithm>
#include <cmath>

/// The points and labels that a segmentation works on. Failures throw FileError, naming the file.
namespace lacuna::detail {

using Position = std::array<double, 3>;

/// Points that are not finite keep their places.
struct Points {
  std::size_t channels = 0;
  std::vector<Position> positions = {};
  std::vector<float> features = {};  ///< [size(), channels]

  [[nodiscard]] std::size_t size() const { return positions.size(); }
  [[nodiscard]] const float* features_of(std::size_t p) const {
    return features.data() + p * channels;
  }
  [[nodiscard]] bool is_finite(std::size_t p) const {
    const auto holds = [](double value) { return std::isfinite(value); };
    return std::all_of(positions[p].begin(), positions[p].end(), holds) &&
           std::all_of(features_of(p), features_of(p + 1), holds);
  }
  /// Adds point `p` of others, at a place of its own.
  void add(const Points& others, std::size_t p, const Position& position) {
    positions.push_back(position);
    features.insert(features.end(), others.features_of(p), others.features_of(p + 1));
  }
};

using ClassIds = std::vector<std::int32_t>;

/// With the given columns as their features.
Points points_of(const points::Table& table, const std::vector<std::size_t>& columns);

/// A point that is not finite needs no valid label.
ClassIds labels_in(const points::Table& table, std::size_t column, const Points& points);

/// One label for each point: SemanticKITTI's `.label`, whose low 16 bits are the class, a `.npy`,
/// or lines of text. The table has one column.
points::Table open_labels(const std::string& path, std::size_t points,
                          const std::string& scan_path);

/// All of the same.
ClassIds read_labels(const std::string& path, const Points& points, const std::string& scan_path);

}  // namespace lacuna::detail
