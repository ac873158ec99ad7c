#pragma once

#include "coords/set_state.hpp"

/// A join or a subset of strided sets remembers how they were made, so that an inverse convolution
/// can still go back.
namespace lacuna::detail {

template <class Device>
std::vector<typename SetState<Device>::Ancestor> ancestors_of(const CoordinateSet<Device>& set) {
  const SetState<Device>& state = *Access::state(set);
  if (state.made_by) return {{*state.made_by, state.source}};
  return state.ancestors;
}

/// For a new set that has cells of `parent`. It keeps one entry for each geometry, however many
/// sets are joined.
template <class Device>
void inherit_ancestors(const CoordinateSet<Device>& set, const CoordinateSet<Device>& parent) {
  auto& own = Access::state(set)->ancestors;
  for (const auto& ancestor : ancestors_of(parent)) {
    const auto same = std::find_if(own.begin(), own.end(), [&](const auto& known) {
      return known.geometry == ancestor.geometry;
    });
    if (same == own.end()) {
      own.push_back(ancestor);
    } else if (same->source.lock() != ancestor.source.lock()) {
      same->source.reset();
    }
  }
}

}  // namespace lacuna::detail
