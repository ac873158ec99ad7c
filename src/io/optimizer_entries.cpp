// The state of a parameter on a distributed set has a row for each cell. A checkpoint holds it as
// tensors, so that it can be restored on other ranks.

#include <lacuna/coords/join.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/ops/selection.hpp>

#include "core/instantiate.hpp"
#include "distributed/transport.hpp"
#include "nn/arrays.hpp"
#include "nn/state_checks.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* tensor_prefix = "optimizer.";

/// Calls `visit(parameter, entry)` for each entry that such a parameter may have.
template <class Real, class Device, class Visit>
void for_each_entry(const nn::Optimizer<Real, Device>& optimizer, const Visit& visit) {
  for (const auto& parameter : optimizer.parameters()) {
    for (const char* const kind : {"first_moment.", "second_moment.", "velocity.", "gradient."}) {
      visit(parameter, kind + parameter.name);
    }
  }
}

}  // namespace

template <class Real, class Device>
void add_optimizer(const Exec<Device>& exec, const nn::Optimizer<Real, Device>& optimizer,
                   Checkpoint& checkpoint) {
  nn::State& state = checkpoint.optimizer = optimizer.state(exec);
  state.erase(own_rows_entry);
  for_each_entry(optimizer, [&](const auto& parameter, const std::string& entry) {
    const CoordinateSet<Device>& set = parameter.value.coords();
    if (Transport::behind(set.communicator()) == nullptr || state.count(entry) == 0) return;
    const auto rows = new_tensor<Real>(exec, "make_checkpoint", set, parameter.value.channels());
    overwrite(exec, rows, state.extract(entry).mapped().template values<Real>());
    checkpoint.tensors[tensor_prefix + entry] = tensor_state(exec, rows);
  });
}

template <class Real, class Device>
nn::State optimizer_state_in(const Exec<Device>& exec, const Checkpoint& checkpoint,
                             const nn::Optimizer<Real, Device>& optimizer) {
  nn::State state = checkpoint.optimizer;
  for_each_entry(optimizer, [&](const auto& parameter, const std::string& entry) {
    const auto saved = checkpoint.tensors.find(tensor_prefix + entry);
    if (saved == checkpoint.tensors.end()) return;
    const CoordinateSet<Device>& set = parameter.value.coords();
    Checkpoint part;  // one that was never written has no communicator
    part.tensors.insert(*saved);
    part.source = checkpoint.source;
    part.communicator = set.communicator();
    const auto rows = restore_tensor<Real, Device>(exec, part, saved->first);
    const std::int64_t cells = set.global_rows(exec);
    if (rows.channels() != parameter.value.channels() || rows.coords().global_rows(exec) != cells ||
        join_coords(exec, set, rows.coords(), Join::inner).global_rows(exec) != cells) {
      fail("restore", "the state of '", parameter.name, "' is for other cells or channels");
    }
    state[entry] = to_array(exec, reindex(exec, rows, set), parameter.shape);
  });
  return state;
}

#define INSTANTIATE(Real, Device)             \
  LACUNA_COMPILE(add_optimizer<Real, Device>) \
  LACUNA_COMPILE(optimizer_state_in<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
