#pragma once

#include "core/execution.hpp"
#include "core/pool.hpp"

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

namespace lacuna::detail {

class Origin;

/// While one of these lives, its thread orders its streams by events of its own, as an engine does.
class OrderedByEvents {
 public:
  /// Called before the queue with this key reads what another queue has written.
  using Await = std::function<void(const Origin&, std::uintptr_t queue)>;

  explicit OrderedByEvents(Await await = [](const Origin&, std::uintptr_t) {})
      : await_(std::move(await)), outer_(std::exchange(current(), &await_)) {}
  ~OrderedByEvents() { current() = outer_; }
  OrderedByEvents(const OrderedByEvents&) = delete;
  OrderedByEvents& operator=(const OrderedByEvents&) = delete;

  static const Await*& current() {
    thread_local const Await* innermost = nullptr;
    return innermost;
  }

 private:
  Await await_;
  const Await* outer_;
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
    if (key_ == queue_key(exec)) return;
    if (const auto* const await = OrderedByEvents::current())
      return (*await)(*this, queue_key(exec));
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
