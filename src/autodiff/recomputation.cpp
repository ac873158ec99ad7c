#include "autodiff/recomputation.hpp"

#include "coords/set_state.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"

#include <algorithm>
#include <utility>

namespace lacuna::detail {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... difference) {
  fail("backward", "a module with checkpoint_activations() ran ", difference...,
       "; until the backward pass, change nothing that its forward() reads");
}

}  // namespace

template <class Device>
Recomputation<Device>::Run::Run(Recomputation& owner, bool is_repeat)
    : owner_(owner),
      interrupted_(std::exchange(current(), this)),
      outer_(is_repeat ? nullptr : interrupted_),
      is_repeat_(is_repeat) {}

template <class Device>
typename Recomputation<Device>::Run*& Recomputation<Device>::Run::current() {
  thread_local Run* innermost = nullptr;
  return innermost;
}

template <class Device>
void Recomputation<Device>::Run::keep(const CoordinateSet<Device>& set) {
  for (Run* run = this; run != nullptr && !run->is_repeat_; run = run->outer_) {
    auto& sets = run->owner_.sets_;
    if (sets.empty() || !same_coords(sets.back(), set)) sets.push_back(set);
  }
}

template <class Device>
typename Recomputation<Device>::NodePointer Recomputation<Device>::Run::earlier_node(
    const std::string& operation, const CoordinateSet<Device>& set, std::int32_t channels) {
  if (outer_ != nullptr) return outer_->earlier_node(operation, set, channels);
  if (!is_repeat_) return nullptr;
  if (next_ == owner_.nodes_.size()) refuse("more operations the second time than the first");
  NodePointer node = owner_.nodes_[next_++].lock();
  if (!node || node->is_released()) return nullptr;
  if (node->name != operation || node->channels != channels ||
      node->coords.capacity() != set.capacity()) {
    refuse(operation, " for ", set.capacity(), " rows of ", channels,
           " channels, where it first ran ", node->name, " for ", node->coords.capacity(), " of ",
           node->channels);
  }
  node->recomputed_coords.reset();
  if (same_coords(set, node->coords)) return node;
  node->recomputed_coords = set;
  auto& sets = node->equal_sets;
  sets.erase(
      std::remove_if(sets.begin(), sets.end(), [](const auto& one) { return one.expired(); }),
      sets.end());
  sets.emplace_back(Access::state(set));
  return node;
}

template <class Device>
void Recomputation<Device>::Run::add(const NodePointer& node) {
  for (Run* run = this; run != nullptr && !run->is_repeat_; run = run->outer_) {
    run->owner_.nodes_.push_back(node);
    run->owner_.first_age_ = std::min(run->owner_.first_age_, node->age);
  }
}

template <class Device>
void Recomputation<Device>::drop_rules() {
  const auto self = this->shared_from_this();
  for (const auto& entry : nodes_) {
    const NodePointer node = entry.lock();
    if (!node || node->is_released()) continue;
    node->recomputation = self;
    node->rule = nullptr;
    node->shared_values.clear();
    node->recomputed_coords.reset();
  }
}

template <class Device>
void Recomputation<Device>::restore_rules(const Exec<Device>& exec) {
  const Recording recording;
  Run run(*this, true);
  try {
    repeat_(exec);
    if (run.next_ != nodes_.size()) refuse("fewer operations the second time than the first");
  } catch (...) {
    drop_rules();  // or another pass would use the rules of this run
    throw;
  }
}

template <class Device>
bool is_recomputed_set(const TapeNode<Device>& node, const CoordinateSet<Device>& set) {
  return std::any_of(node.equal_sets.begin(), node.equal_sets.end(),
                     [&](const auto& one) { return one.lock() == Access::state(set); });
}

#define INSTANTIATE(Device)             \
  template class Recomputation<Device>; \
  LACUNA_COMPILE(is_recomputed_set<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
