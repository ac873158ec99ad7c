#pragma once

#include <cstdint>
#include <map>

namespace lacuna::segment {

/// How well predicted classes match the true ones, over the finite points whose true class is not
/// ignored.
struct Score {
  /// The points of one class.
  struct Tally {
    std::int64_t labelled = 0;   ///< that truly have it
    std::int64_t predicted = 0;  ///< that were given it
    std::int64_t both = 0;       ///< that were rightly given it

    /// The intersection over the union, from 0 to 1.
    [[nodiscard]] double iou() const {
      return static_cast<double>(both) / static_cast<double>(labelled + predicted - both);
    }
  };

  std::map<std::int32_t, Tally> classes;  ///< by id: those that are labelled or predicted
  std::int64_t points = 0;                ///< that were scored
  std::int64_t correct = 0;               ///< of those

  /// Counts points of one true class that were given one class.
  void add(std::int32_t labelled, std::int32_t predicted, std::int64_t count = 1);
  /// Counts the points of another scan.
  Score& operator+=(const Score& other);

  /// From 0 to 1, or NaN without points.
  [[nodiscard]] double accuracy() const;
  /// Over the classes that occur in the true labels, or NaN without points.
  [[nodiscard]] double mean_iou() const;
};

}  // namespace lacuna::segment
