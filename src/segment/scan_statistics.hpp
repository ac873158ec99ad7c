#pragma once

#include "segment/task.hpp"

namespace lacuna::segment {

/// The points of each class id, the ignored ones too.
using ClassCounts = std::map<std::int32_t, std::int64_t>;

/// What a task takes from the finite points of its training scans. Each scan's are found by
/// themselves, on any thread, and then added up in order.
class ScanStatistics {
 public:
  ScanStatistics() = default;
  /// `scans` is the one scan.
  ScanStatistics(const Task& task, const std::vector<LabelledScan>& scans);

  void add(const ScanStatistics& more);
  [[nodiscard]] const ClassCounts& counts() const { return counts_; }

  /// Sets the classes, and the centre and spread of each measure. Throws InvalidArgument for
  /// classes that cannot be learnt.
  void fit(Task& task) const;
  /// Refuses scans that have one feature in different units.
  void require_one_scale(const Task& task) const;
  /// Widens `task.usual` so that these scans pass, and keeps their digests.
  void widen(Task& task) const;

 private:
  /// The mean magnitude of one scan's values that are not 0, and that scan.
  using Size = std::pair<double, std::string>;
  struct Measure {
    double mean = 0;
    double squares = 0;  ///< of the deviations from the mean
    Size least = {HUGE_VAL, ""};
    Size greatest = {0, ""};
  };

  double points_ = 0;
  std::vector<Measure> measures_;
  ClassCounts counts_;
  Usual usual_;
  std::vector<std::int64_t> digests_;
};

}  // namespace lacuna::segment
