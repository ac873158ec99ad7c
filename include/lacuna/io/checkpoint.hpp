#pragma once

#include <lacuna/core/error.hpp>
#include <lacuna/io/checkpoint_file.hpp>
#include <lacuna/nn/networks.hpp>
#include <lacuna/nn/optimizers.hpp>

#include <memory>
#include <vector>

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

/// Traces `model`, whose state the checkpoint has already, on a made-up example.
template <class Real, class Device>
void add_graph(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model,
               Checkpoint& checkpoint);
/// The same on the caller's examples, if there are any.
template <class T, class Device>
void add_graph_on(const Exec<Device>& exec, const nn::Module<T, Device>& model,
                  const std::vector<SparseTensor<T, Device>>& examples, Checkpoint& checkpoint);
/// Tells a model that has not been called what its inputs were, so that it can be saved again.
template <class Real, class Device>
void recall_inputs(const Checkpoint& checkpoint, const nn::ModuleTree<Real, Device>& model);
/// Optimizer::state() and its reverse, with tensors for the parameters on distributed sets.
template <class Real, class Device>
void add_optimizer(const Exec<Device>& exec, const nn::Optimizer<Real, Device>& optimizer,
                   Checkpoint& checkpoint);
template <class Real, class Device>
nn::State optimizer_state_in(const Exec<Device>& exec, const Checkpoint& checkpoint,
                             const nn::Optimizer<Real, Device>& optimizer);
}  // namespace detail

/// Whether make_checkpoint() runs the network to find its graph.
enum class SaveGraph { yes, no };

/// A network's state, settings and graph. To find the graph, this runs the network a few times in
/// evaluation mode, on a few made-up cells with the channels and grids of its last inputs. That
/// changes neither its state nor its modes, and involves no other rank. No other thread may use the
/// network meanwhile.
///
/// If the network has never been called, or does something that a graph cannot hold, the checkpoint
/// has all else, and `graph.reason` says why it has no graph.
template <class Real, class Device>
Checkpoint make_checkpoint(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model,
                           SaveGraph saves_graph = SaveGraph::yes) {
  Checkpoint checkpoint{model.architecture(), model.state(exec), {}, {}, {}, {}, {},
                        model.settings()};
  if (saves_graph == SaveGraph::yes) {
    detail::add_graph(exec, model, checkpoint);
  } else {
    checkpoint.graph.reason = "it was made with SaveGraph::no";
  }
  return checkpoint;
}

/// The same with the state of the network's optimiser.
template <class Real, class Device>
Checkpoint make_checkpoint(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model,
                           const nn::Optimizer<Real, Device>& optimizer,
                           SaveGraph saves_graph = SaveGraph::yes) {
  Checkpoint checkpoint = make_checkpoint(exec, model, saves_graph);
  detail::add_optimizer(exec, optimizer, checkpoint);
  return checkpoint;
}

/// Finds the graph on `examples`, one for each input, such as `{x}`. This is for a network that has
/// not been called yet, or that cannot run on made-up cells. Of distributed examples it uses only
/// the channels and grids.
template <class T, class Device>
Checkpoint make_checkpoint(const Exec<Device>& exec, const nn::Module<T, Device>& model,
                           const std::vector<SparseTensor<T, Device>>& examples) {
  Checkpoint checkpoint = make_checkpoint(exec, model, SaveGraph::no);
  detail::add_graph_on(exec, model, examples, checkpoint);
  return checkpoint;
}

/// The same with the state of the network's optimiser.
template <class T, class Device>
Checkpoint make_checkpoint(const Exec<Device>& exec, const nn::Module<T, Device>& model,
                           const nn::Optimizer<Accumulator<T>, Device>& optimizer,
                           const std::vector<SparseTensor<T, Device>>& examples) {
  Checkpoint checkpoint = make_checkpoint(exec, model, examples);
  detail::add_optimizer(exec, optimizer, checkpoint);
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
  detail::recall_inputs(checkpoint, model);
}

/// Resumes a run: the modes, what is frozen and the learning rate all become as they were saved. It
/// also refuses an optimiser with another config.
template <class Real, class Device>
void restore(const Exec<Device>& exec, const Checkpoint& checkpoint,
             nn::ModuleTree<Real, Device>& model, nn::Optimizer<Real, Device>& optimizer,
             nn::SavedSettings saved = nn::SavedSettings::apply) {
  detail::blaming(checkpoint, "model", [&] { model.check_state(checkpoint.model); });
  const nn::State state = detail::blaming(checkpoint, "optimizer", [&] {
    nn::State found = detail::optimizer_state_in(exec, checkpoint, optimizer);
    optimizer.check_state(found, saved);
    return found;
  });
  if (saved == nn::SavedSettings::apply) {
    detail::blaming(checkpoint, "settings",
                    [&] { model.load_settings(checkpoint.settings, true); });
  }
  model.load_state(exec, checkpoint.model);
  detail::recall_inputs(checkpoint, model);
  optimizer.load_state(exec, state, saved);
}

/// The network from the checkpoint alone, for any scalar type, in the mode in which it was saved. A
/// file that holds no mode gives one in training mode.
///
/// A ready-made network comes back as its own class. Any other comes back as an nn::MultiModule
/// that runs the saved graph, and has the names, settings and state of the original. If there is no
/// graph, this throws FileError with the reason.
template <class T, class Device = DefaultDevice>
std::unique_ptr<nn::Module<T, Device>> rebuild(const Exec<Device>& exec,
                                               const Checkpoint& checkpoint);

/// The active rows of a tensor and all about its set, for `Checkpoint::tensors`. Of a
/// distributed tensor it has this rank's rows.
template <class T, class Device>
nn::State tensor_state(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

/// The same for `Checkpoint::fields`, with no copy. write_checkpoint() reads the values that `x`
/// has then, a few megabytes at a time, in order on `exec`.
template <class T, class Device>
Field field_of(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

/// With its features rounded to `T`. Tensors that were saved on one set come back on one set, as
/// long as that lives. If this rank has only a share of the rows, the set is distributed over
/// `checkpoint.communicator`.
template <class T, class Device = DefaultDevice>
SparseTensor<T, Device> restore_tensor(const Exec<Device>& exec, const Checkpoint& checkpoint,
                                       const std::string& name);

}  // namespace lacuna
