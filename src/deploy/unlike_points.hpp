#pragma once

#include <lacuna/deploy/preprocessing.hpp>

namespace lacuna::detail {

/// A network gives confident and wrong classes for points in other units than it learnt from, so
/// this throws InvalidArgument for them. `sample` has a row for each of some points: its measures,
/// and then the distance between neighbouring values of its position's type. That is NaN for a
/// point that is not finite.
void refuse_unlike_points(const char* operation, const Preprocessing& preprocessing,
                          const std::vector<double>& sample);

/// How many points a scan has, and how many voxels and blocks they lie in.
struct Occupancy {
  static constexpr int block_side = 8;
  /// A scan may be this many times as sparse as any in training.
  static constexpr double margin = 6;

  std::size_t points = 0;
  std::size_t voxels = 0;
  std::size_t blocks = 0;

  [[nodiscard]] double fill() const {
    return static_cast<double>(voxels) / static_cast<double>(blocks);
  }
  /// In too small a unit every point is alone, and in too large a unit all are in a few voxels.
  [[nodiscard]] bool is_sparser_than(double least_fill) const {
    constexpr std::size_t enough_to_tell = 200;
    const bool can_tell = voxels >= enough_to_tell || points >= enough_to_tell * voxels;
    return can_tell && voxels > 0 && fill() < least_fill;
  }
};

/// The same for positions in another unit.
void refuse_sparse_points(const char* operation, const Preprocessing& preprocessing,
                          const Occupancy& occupied);

}  // namespace lacuna::detail
