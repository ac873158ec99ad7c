#pragma once

#include "segment/task.hpp"

#include <cstdint>
#include <map>

namespace lacuna::segment {

/// The class id of each point, in order. One that is not finite gets the lowest ignored id, or 0.
ClassIds predict(const Instance& exec, const Communicator& ranks, const Checkpoint& checkpoint,
                 const Points& points, const std::string& name);

struct Score {
  struct Tally {
    std::int64_t labelled = 0;
    std::int64_t predicted = 0;
    std::int64_t both = 0;

    [[nodiscard]] double iou() const {
      return static_cast<double>(both) / static_cast<double>(labelled + predicted - both);
    }
  };

  std::map<std::int32_t, Tally> classes;  ///< those labelled or predicted
  std::int64_t points = 0;
  std::int64_t correct = 0;

  /// Over the classes that occur in the labels.
  [[nodiscard]] double mean_iou() const;
};

/// Over the finite points whose label is not ignored.
Score score(const Task& task, const LabelledScan& scan, const ClassIds& predicted);

}  // namespace lacuna::segment
