#pragma once

#include <lacuna/core/error.hpp>

#include "cli/arguments.hpp"
#include "segment/task.hpp"

#include <algorithm>
#include <cstdio>

namespace lacuna::cli {

/// Without a path for labels, it has none. Says how many points are left out.
inline segment::LabelledScan load_scan(const std::string& path, const std::string& labels,
                                       const Communicator& ranks) {
  segment::LabelledScan scan{path, detail::read_scan(path), {}};
  if (!labels.empty()) scan.labels = detail::read_labels(labels, scan.points.size(), path);
  const auto unusable = std::count_if(scan.points.begin(), scan.points.end(),
                                      [](const auto& point) { return !point.is_finite(); });
  if (unusable > 0 && ranks.rank() == 0) {
    std::fprintf(stderr, "warning: %td points of %s are not finite, and are left out\n", unusable,
                 path.c_str());
  }
  return scan;
}

}  // namespace lacuna::cli
