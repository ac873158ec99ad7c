#include "runtime/balanced_run.hpp"

#include <lacuna/ops/distribution.hpp>

#include <algorithm>

namespace lacuna::detail {
namespace {

Held moved_onto(const Instance& exec, const Held& tensor, const Storage& storage,
                const CoordinateSet<>& target) {
  if (same_coords(tensor.set(), target)) return tensor;
  return with_scalar(storage.type, [&](auto zero) {
    return held_tensor(
        reindex(exec, borrowed_tensor<decltype(zero)>(tensor, storage.channels), target));
  });
}

}  // namespace

FrameValues run_balanced(const Instance& exec, const Executor& executor, FrameValues inputs) {
  const Plan& plan = executor.plan();
  FrameValues as_given;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Storage& storage = plan.storage[i];
    as_given.push_back({inputs[i].handle});
    inputs[i] =
        moved_onto(exec, inputs[i], storage,
                   storage.set == static_cast<int>(i) ? balanced_coords(exec, inputs[i].set())
                                                      : inputs[storage.set].set());
  }
  FrameValues values = executor.run(exec, std::move(inputs));

  const auto has_order = [&](const Plan::Output& output) {
    return !output.dense && !plan.graph.forms[output.value].set.is_list;
  };
  const auto needs_derived_set = [&](const Plan::Output& output) {
    return has_order(output) && plan.storage[output.value].set >= plan.graph.input_count();
  };
  if (std::any_of(plan.outputs.begin(), plan.outputs.end(), needs_derived_set)) {
    as_given = executor.derive_sets(exec, std::move(as_given));
  }
  for (const Plan::Output& output : plan.outputs) {
    if (!has_order(output)) continue;
    const int set = plan.storage[output.value].set;
    const CoordinateSet<> target = as_given[set].set();
    // An input stands for its set too, and its features may be another output.
    const auto is_set = [set](const Plan::Output& other) { return other.value == set; };
    values[set] = std::any_of(plan.outputs.begin(), plan.outputs.end(), is_set)
                      ? moved_onto(exec, values[set], plan.storage[set], target)
                      : Held{target};
    values[output.value] =
        moved_onto(exec, values[output.value], plan.storage[output.value], target);
  }
  return values;
}

}  // namespace lacuna::detail
