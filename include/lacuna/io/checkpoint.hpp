#pragma once

#include <lacuna/core/error.hpp>
#include <lacuna/io/checkpoint_file.hpp>
#include <lacuna/nn/networks.hpp>
#include <lacuna/nn/optimizers.hpp>

#include <memory>

/// Between checkpoints and live objects. All of these wait for `exec`. A checkpoint that does not
/// fit throws FileError, naming the entry, and changes nothing.
namespace lacuna {

namespace detail {
/// Runs `action`, and lays what it finds wrong at the door of a group in the file.
template <class Action>
auto blaming(const Checkpoint& checkpoint, const std::string& group, const Action& action) {
  try {
    return action();
  } catch (const InvalidArgument& error) {
    throw FileError(error.what() + (", in /" + group + " of ") +
                    (checkpoint.source.empty() ? "the checkpoint" : checkpoint.source));
  }
}
}  // namespace detail

template <class Real, class Device>
Checkpoint make_checkpoint(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model) {
  return {model.architecture(), model.state(exec), {}, {}, {}, {}};
}

template <class Real, class Device>
Checkpoint make_checkpoint(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model,
                           const nn::Optimizer<Real, Device>& optimizer) {
  return {model.architecture(), model.state(exec), optimizer.state(exec), {}, {}, {}};
}

template <class Real, class Device>
void restore(const Exec<Device>& exec, const Checkpoint& checkpoint,
             nn::ModuleTree<Real, Device>& model) {
  detail::blaming(checkpoint, "model", [&] { model.load_state(exec, checkpoint.model); });
}

template <class Real, class Device>
void restore(const Exec<Device>& exec, const Checkpoint& checkpoint,
             nn::ModuleTree<Real, Device>& model, nn::Optimizer<Real, Device>& optimizer) {
  detail::blaming(checkpoint, "model", [&] { model.check_state(checkpoint.model); });
  detail::blaming(checkpoint, "optimizer", [&] { optimizer.check_state(checkpoint.optimizer); });
  model.load_state(exec, checkpoint.model);
  optimizer.load_state(exec, checkpoint.optimizer);
}

/// A ready-made network from the checkpoint alone, for any scalar type. It is in training mode.
template <class T, class Device = DefaultDevice>
std::unique_ptr<nn::Module<T, Device>> rebuild(const Exec<Device>& exec,
                                               const Checkpoint& checkpoint) {
  // A file must not ask for far more than it holds. Smaller misfits are named by restore().
  double most = 1e7;
  for (const auto& entry : checkpoint.model) most += 2 * static_cast<double>(entry.second.size());
  auto model = detail::blaming(checkpoint, "architecture", [&] {
    return nn::make_network<T, Device>(checkpoint.architecture, most);
  });
  restore(exec, checkpoint, *model);
  return model;
}

/// The active rows of a tensor and all about its set, for `Checkpoint::tensors`. Of a
/// distributed tensor it has this rank's rows.
template <class T, class Device>
nn::State tensor_state(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

/// On a new set, with its features rounded to `T`. If this rank has only a share of the rows,
/// the set is distributed over `checkpoint.communicator`.
template <class T, class Device = DefaultDevice>
SparseTensor<T, Device> restore_tensor(const Exec<Device>& exec, const Checkpoint& checkpoint,
                                       const std::string& name);

}  // namespace lacuna
