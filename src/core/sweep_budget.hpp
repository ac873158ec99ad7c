#pragma once

#include <cstddef>

namespace lacuna::detail {

/// Says when to walk a whole list in search of dead entries, so that each visit costs a constant on
/// average. A short list is walked at every visit, and a long one once for every few percent of its
/// length.
class SweepBudget {
 public:
  void count_visit() { credit_ += entries_per_visit; }

  /// Counts a visit too.
  bool allows_sweep_of(std::size_t entries) {
    count_visit();
    if (credit_ < entries) return false;
    credit_ = 0;
    return true;
  }

 private:
  static constexpr std::size_t entries_per_visit = 32;
  std::size_t credit_ = 0;
};

}  // namespace lacuna::detail
