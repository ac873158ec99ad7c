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
  return {model.architecture(), model.state(exec), {}, {}, {}, {}, {}, model.settings()};
}

template <class Real, class Device>
Checkpoint make_checkpoint(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model,
                           const nn::Optimizer<Real, Device>& optimizer) {
  Checkpoint checkpoint = make_checkpoint(exec, model);
  checkpoint.optimizer = optimizer.state(exec);
  return checkpoint;
}

/// Loads a model's state, and refuses one whose layers have other settings than the saved ones.
/// What was saved in evaluation mode or frozen becomes so, and what is so already stays so.
template <class Real, class Device>
void restore(const Exec<Device>& exec, const Checkpoint& checkpoint,
             nn::ModuleTree<Real, Device>& model,
             nn::SavedSettings saved = nn::SavedSettings::apply) {
  detail::blaming(checkpoint, "model", [&] { model.check_state(checkpoint.model); });
  if (saved == nn::SavedSettings::apply) {
    detail::blaming(checkpoint, "settings",
                    [&] { model.load_settings(checkpoint.settings, false); });
  }
  model.load_state(exec, checkpoint.model);
}

/// Resumes a run: the modes, what is frozen and the learning rate all become as they were saved. It
/// also refuses an optimiser with another config.
template <class Real, class Device>
void restore(const Exec<Device>& exec, const Checkpoint& checkpoint,
             nn::ModuleTree<Real, Device>& model, nn::Optimizer<Real, Device>& optimizer,
             nn::SavedSettings saved = nn::SavedSettings::apply) {
  detail::blaming(checkpoint, "model", [&] { model.check_state(checkpoint.model); });
  detail::blaming(checkpoint, "optimizer",
                  [&] { optimizer.check_state(checkpoint.optimizer, saved); });
  if (saved == nn::SavedSettings::apply) {
    detail::blaming(checkpoint, "settings",
                    [&] { model.load_settings(checkpoint.settings, true); });
  }
  model.load_state(exec, checkpoint.model);
  optimizer.load_state(exec, checkpoint.optimizer, saved);
}

/// A ready-made network from the checkpoint alone, for any scalar type, in the mode in which it was
/// saved. A file that holds no mode gives one in training mode.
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
