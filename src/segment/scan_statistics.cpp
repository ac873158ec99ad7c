#include "segment/scan_statistics.hpp"

#include "core/fail.hpp"
#include "segment/likeness.hpp"

namespace lacuna::segment {
namespace {

using detail::fail;

/// Bounds that any scan widens.
Usual no_bounds(std::size_t measures) {
  const std::vector<double> highest(measures, HUGE_VAL);
  return {highest, std::vector<double>(measures, -HUGE_VAL), highest, {HUGE_VAL, -HUGE_VAL}, 0};
}

void unite(Usual& usual, const Usual& more) {
  for (std::size_t i = 0; i < usual.lows.size(); ++i) {
    usual.lows[i] = std::min(usual.lows[i], more.lows[i]);
    usual.highs[i] = std::max(usual.highs[i], more.highs[i]);
    usual.sizes[i] = std::min(usual.sizes[i], more.sizes[i]);
  }
  usual.heights = {std::min(usual.heights[0], more.heights[0]),
                   std::max(usual.heights[1], more.heights[1])};
  usual.fill = usual.fill == 0 ? more.fill : std::min(usual.fill, more.fill);
}

}  // namespace

ScanStatistics::ScanStatistics(const Task& task, const std::vector<LabelledScan>& scans)
    : measures_(task.measures()) {
  Task own;
  static_cast<Preprocessing&>(own) = task;
  own.usual = no_bounds(task.measures());
  take_in(own, scans);
  usual_ = own.usual;
  digests_ = own.scan_digests;

  const LabelledScan& scan = scans.front();
  const Points points = task.placed(scan.points);
  std::vector<double> magnitudes(task.measures());
  std::vector<double> not_zero(task.measures());
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (!points.is_finite(p)) continue;
    ++counts_[scan.labels[p]];
    ++points_;
    for (std::size_t i = 0; i < measures_.size(); ++i) {  // Welford's update
      const double value = task.measure(points, p, i);
      const double deviation = value - measures_[i].mean;
      measures_[i].mean += deviation / points_;
      measures_[i].squares += deviation * (value - measures_[i].mean);
      magnitudes[i] += std::abs(value);
      not_zero[i] += value != 0 ? 1 : 0;
    }
  }
  for (std::size_t i = 0; i < measures_.size(); ++i) {
    if (not_zero[i] > 0)
      measures_[i].least = measures_[i].greatest = {magnitudes[i] / not_zero[i], scan.name};
  }
}

void ScanStatistics::add(const ScanStatistics& more) {
  if (points_ == 0) {
    *this = more;
    return;
  }
  const double share = more.points_ / (points_ + more.points_);
  for (std::size_t i = 0; i < measures_.size(); ++i) {
    Measure& measure = measures_[i];
    const Measure& other = more.measures_[i];
    const double deviation = other.mean - measure.mean;
    measure.mean += deviation * share;
    measure.squares += other.squares + deviation * deviation * points_ * share;
    measure.least = std::min(measure.least, other.least);
    measure.greatest = std::max(measure.greatest, other.greatest);
  }
  points_ += more.points_;
  for (const auto& [id, count] : more.counts_) counts_[id] += count;
  unite(usual_, more.usual_);
  digests_.insert(digests_.end(), more.digests_.begin(), more.digests_.end());
}

void ScanStatistics::fit(Task& task) const {
  ClassIds& ids = task.class_ids = {};
  for (const auto& [id, count] : counts_) {
    if (!task.ignores(id)) ids.push_back(id);
  }
  if (!ids.empty() && ids.front() < 0) {
    fail("train", "the labels have the negative class ", ids.front(),
         "; pass --ignore=", ids.front());
  }
  if (ids.size() < 2 || ids.size() > Task::most_classes) {
    fail("train", "the labels have ", ids.size(), " classes that are not ignored, expected 2 to ",
         Task::most_classes);
  }
  task.centres = task.spreads = {};
  for (const Measure& measure : measures_) {
    task.centres.push_back(measure.mean);
    // A measure that never varied in training must not be magnified later.
    const double variance = measure.squares / points_;
    task.spreads.push_back(variance > 1e-12 ? std::sqrt(variance) : 1);
  }
  task.usual = no_bounds(task.measures());
  task.usual.heights = usual_by_moments(task).heights;
}

void ScanStatistics::require_one_scale(const Task& task) const {
  constexpr double most_ratio = 64;
  for (std::size_t k = 0; k < task.feature_columns.size(); ++k) {
    const Measure& measure = measures_[task.first_feature() + k];
    if (measure.greatest.first <= most_ratio * measure.least.first) continue;
    fail("train", "the ", task.feature_columns[k], " is about ", measure.least.first, " in ",
         measure.least.second, " and about ", measure.greatest.first, " in ",
         measure.greatest.second,
         ". Save all scans in one unit. --allow-unlike takes them as they are");
  }
}

void ScanStatistics::widen(Task& task) const {
  unite(task.usual, usual_);
  task.scan_digests = digests_;
}

}  // namespace lacuna::segment
