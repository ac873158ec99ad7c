#pragma once

#include "core/execution.hpp"
#include "core/pool.hpp"

#include <atomic>
#include <cstdint>
#include <utility>

namespace lacuna::detail {

/// While one of these lives, its thread orders its streams by events of its own, as an engine does.
class OrderedByEvents {
 public:
  OrderedByEvents() : outer_(std::exchange(holds(), true)) {}
  ~OrderedByEvents() { holds() = outer_; }
  OrderedByEvents(const OrderedByEvents&) = delete;
  OrderedByEvents& operator=(const OrderedByEvents&) = delete;

  static bool& holds() {
    thread_local bool is_ordered = false;
    return is_ordered;
  }

 private:
  bool outer_;
};

/// Remembers which instance is writing something that is cached, so that another can wait for it.
class Origin {
 public:
  Origin() = default;
  /// The memory goes back to the pool, where the writer could reuse it under another reader.
  ~Origin() {
    if (has_other_readers_) fence_device();
  }
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;

  template <class Space>
  void record(const Space& exec) {
    key_ = queue_key(exec);
    is_finished_ = false;
  }
  void finish() const { is_finished_ = true; }

  /// The fence is global because the writer's stream may be gone by now. It happens at most once.
  template <class Space>
  void make_visible_to(const Space& exec) const {
    if (key_ == queue_key(exec) || OrderedByEvents::holds()) return;
    // A private pool serves one instance at a time, and waits before it changes.
    if (!has_pool_scope()) has_other_readers_ = true;
    if (is_finished_) return;
    fence_device();
    finish();
  }

 private:
  std::uintptr_t key_ = 0;
  mutable std::atomic<bool> is_finished_{true};
  mutable std::atomic<bool> has_other_readers_{false};
};

}  // namespace lacuna::detail
