#pragma once

#include <lacuna/coords/geometry.hpp>

#include "core/sweep_budget.hpp"

#include <map>
#include <memory>

namespace lacuna::detail {

/// What a set keeps about the ways from it to other sets, for as long as those live.
template <class Value>
class TargetCache {
 public:
  /// Null if it is not there.
  template <class State>
  std::shared_ptr<Value> find(const Geometry& geometry, const std::shared_ptr<State>& target) {
    if (budget_.allows_sweep_of(entries_.size())) {
      for (auto entry = entries_.begin(); entry != entries_.end();) {
        entry = entry->second.target.expired() ? entries_.erase(entry) : std::next(entry);
      }
    }
    const auto [first, last] = entries_.equal_range(target.get());
    for (auto entry = first; entry != last; ++entry) {
      const Entry& found = entry->second;
      if (found.geometry == geometry && !found.target.expired()) return found.value;
    }
    return nullptr;
  }

  template <class State>
  void add(const Geometry& geometry, const std::shared_ptr<State>& target,
           std::shared_ptr<Value> value) {
    entries_.emplace(target.get(), Entry{geometry, target, std::move(value)});
  }

  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Geometry geometry;
    std::weak_ptr<const void> target;
    std::shared_ptr<Value> value;
  };

  std::multimap<const void*, Entry> entries_;
  SweepBudget budget_;
};

}  // namespace lacuna::detail
