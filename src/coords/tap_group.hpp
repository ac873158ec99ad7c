#pragma once

#include <lacuna/coords/geometry.hpp>

#include <algorithm>

namespace lacuna::detail {

/// Where some consecutive taps lie in their window. A kernel takes these by value, because a copy
/// to the device would wait, and could not be part of a CUDA graph.
struct TapGroup {
  static constexpr int most = 32;

  Index3 taps[most];
  int count;

  /// As many as fit, from `first` to below `end`.
  TapGroup(const Geometry& geometry, int first, int end) : count(std::min(+most, end - first)) {
    for (int t = 0; t < count; ++t) taps[t] = geometry.tap(first + t);
  }
};

}  // namespace lacuna::detail
