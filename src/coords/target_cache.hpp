#pragma once

#include <lacuna/coords/geometry.hpp>

#include "core/sweep_budget.hpp"
#include "distributed/stamp.hpp"

#include <map>
#include <memory>

namespace lacuna::detail {

/// What a set keeps about the ways from it to other sets, for as long as those live.
template <class Value>
class TargetCache {
 public:
  /// Null if it is not there. The `variant` tells apart values of one geometry.
  template <class State>
  std::shared_ptr<Value> find(const Geometry& geometry, const std::shared_ptr<State>& target,
                              int variant = 0) {
    if (budget_.allows_sweep_of(entries_.size())) {
      for (auto entry = entries_.begin(); entry != entries_.end();) {
        entry = entry->second.holds() ? std::next(entry) : entries_.erase(entry);
      }
    }
    const auto [first, last] = entries_.equal_range(target.get());
    for (auto entry = first; entry != last; ++entry) {
      const Entry& found = entry->second;
      if (found.geometry == geometry && found.variant == variant && found.holds())
        return found.value;
    }
    return nullptr;
  }

  template <class State>
  void add(const Geometry& geometry, const std::shared_ptr<State>& target,
           std::shared_ptr<Value> value, const Stamp& stamp = {}, int variant = 0) {
    entries_.emplace(target.get(), Entry{geometry, target, std::move(value), stamp, variant});
  }

  /// Calls `visit(geometry, target, value)`, in no fixed order. `target` is only an address.
  template <class Visitor>
  void for_each(const Visitor& visit) const {
    for (const auto& [target, entry] : entries_) {
      if (entry.holds()) visit(entry.geometry, target, *entry.value);
    }
  }

  template <class State>
  void erase(const Geometry& geometry, const std::shared_ptr<State>& target) {
    for (auto [entry, last] = entries_.equal_range(target.get()); entry != last;)
      entry = entry->second.geometry == geometry ? entries_.erase(entry) : std::next(entry);
  }

  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Geometry geometry;
    std::weak_ptr<const void> target;
    std::shared_ptr<Value> value;
    Stamp stamp;
    int variant;

    [[nodiscard]] bool holds() const { return !target.expired() && stamp.holds(); }
  };

  std::multimap<const void*, Entry> entries_;
  SweepBudget budget_;
};

}  // namespace lacuna::detail
