#pragma once

#include "segment/task.hpp"

#include <functional>

namespace lacuna::segment {

/// A scan that is read a range of rows at a time.
struct ScanRows {
  std::size_t count = 0;
  std::function<LabelledScan(std::size_t first, std::size_t count)> read;
};

/// Calls `take` with compact parts of a scan, of about `most_points` or fewer, which together hold
/// each finite point once. It holds one part at a time, and the others in a scratch file. A scan
/// that is small enough is passed on whole.
void for_each_part(const ScanRows& rows, std::size_t most_points,
                   const std::string& scratch_directory,
                   const std::function<void(LabelledScan)>& take);

}  // namespace lacuna::segment
