// Putting a module's graph into a checkpoint, and making the module again from it.

#include "io/checkpoint_graph.hpp"

#include <lacuna/io/checkpoint.hpp>

#include "core/dry_run.hpp"
#include "core/instantiate.hpp"
#include "graph/tracer.hpp"
#include "nn/arrays.hpp"
#include "nn/equal_ranks.hpp"
#include "nn/graph_module.hpp"
#include "nn/module_parts.hpp"
#include "nn/trace_module.hpp"

#include <algorithm>
#include <typeinfo>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* operation = "make_checkpoint";

/// While it lives, a module is in evaluation, and frozen so that no rule copies its weights.
/// Afterwards those modes and its counters are as they were.
template <class Real, class Device>
class Evaluating {
  using Tree = nn::ModuleTree<Real, Device>;
  using Types = ModuleAccess::Types<Real, Device>;

 public:
  explicit Evaluating(const Tree& root) {
    Types::Parts::walk(root, [&](const std::string& /*prefix*/, const Tree& module) {
      auto& parts = ModuleAccess::parts(module);
      modes_.emplace_back(&module, ModuleAccess::mode(module));
      for (auto& counter : parts.counters)
        counters_.push_back({&module, &counter.value, counter.value});
      for (const auto& parameter : parts.parameters) {
        const auto& node = TapeAccess::node(parameter.value);
        frozen_.emplace_back(node, node->is_frozen);
      }
    });
    for (const auto& entry : modes_) ModuleAccess::mode(*entry.first).is_training = false;
    for (const auto& entry : frozen_) entry.first->is_frozen = true;
  }
  ~Evaluating() {
    for (const auto& [module, mode] : modes_) ModuleAccess::mode(*module) = mode;
    for (const Counter& counter : counters_) *counter.place = counter.before;
    for (const auto& [node, is_frozen] : frozen_) node->is_frozen = is_frozen;
  }
  Evaluating(const Evaluating&) = delete;
  Evaluating& operator=(const Evaluating&) = delete;

  /// The layers that have changed a counter so far.
  [[nodiscard]] std::set<const void*> counting_layers() const {
    std::set<const void*> layers;
    for (const Counter& counter : counters_) {
      if (*counter.place != counter.before) layers.insert(counter.layer);
    }
    return layers;
  }

 private:
  struct Counter {
    const Tree* layer;
    std::int64_t* place;
    std::int64_t before;
  };

  std::vector<std::pair<const Tree*, typename Types::Mode>> modes_;
  std::vector<Counter> counters_;
  std::vector<std::pair<std::shared_ptr<TapeNode<Device>>, bool>> frozen_;
};

/// Takes the layers that it meets out of `with_own_training`.
template <class Real, class Device>
SavedLayer saved_layer(const std::string& name, const nn::ModuleTree<Real, Device>& module,
                       std::set<const void*>& with_own_training) {
  const auto& parts = ModuleAccess::parts(module);
  SavedLayer layer{name, module.description(), parts.is_prunable,
                   with_own_training.erase(&module) != 0};
  for (const bool is_buffer : {false, true}) {
    for (const auto& tensor : is_buffer ? parts.buffers : parts.parameters)
      layer.tensors.push_back(
          {tensor.name, is_buffer, tensor.initial, tensor.geometry, tensor.groups});
  }
  for (const auto& counter : parts.counters)
    layer.counters.push_back({counter.name, counter.is_seed});
  layer.settings = parts.settings;
  for (const auto& [own_name, child] : parts.children)
    layer.children.push_back(saved_layer(own_name, *child, with_own_training));
  return layer;
}

/// False for a class of the user's that derives from one, since it may have its own forward().
template <class T, class Device>
bool has_ready_made_class(const nn::Module<T, Device>& module) {
  const std::type_info& type = typeid(module);
  const auto known = {&typeid(nn::ResNet<T, Device>), &typeid(nn::UNet<T, Device>),
                      &typeid(nn::CenterPointBackbone<T, Device>),
                      &typeid(nn::PillarNetBackbone<T, Device>)};
  return std::any_of(known.begin(), known.end(),
                     [&](const std::type_info* own) { return *own == type; });
}

/// Those of its last call. Before any, a ready-made network or a Sequential that starts with a
/// convolution takes what that one does.
template <class T, class Device>
InputForms expected_inputs(const nn::Module<T, Device>& module) {
  auto& parts = ModuleAccess::parts(module);
  {
    const std::lock_guard<std::mutex> lock(parts.inputs_mutex);
    if (!parts.last_inputs.empty()) return parts.last_inputs;
  }
  const nn::ModuleTree<Accumulator<T>, Device>* first = &module;
  while ((dynamic_cast<const nn::Sequential<T, Device>*>(first) != nullptr ||
          is_ready_made(first->architecture())) &&
         !ModuleAccess::parts(*first).children.empty()) {
    first = ModuleAccess::parts(*first).children.front().second.get();
  }
  const auto* const convolution = dynamic_cast<const nn::Convolution<T, Device>*>(first);
  if (convolution == nullptr) {
    fail(operation, "the network had never been called, so its inputs were unknown; call it once ",
         "before saving, or give make_checkpoint() an example of each input");
  }
  const auto& weights = ModuleAccess::parts(*first).parameters.front();
  const Domain domain = convolution->geometry().axes() == 4 ? Domain::unbounded_4d() : Domain();
  return {{weights.value.channels() * weights.groups, {domain}}};
}

template <class T, class Device>
SavedNetwork traced_network(const Exec<Device>& exec, nn::Module<T, Device>& module,
                            std::vector<SparseTensor<T, Device>> examples) {
  InputForms forms;
  std::vector<Variable<T, Device>> given;
  given.reserve(examples.size());
  for (const auto& x : examples) given.emplace_back(exec, x);
  describe_inputs(given.data(), given.size(), forms);
  if (forms.empty()) forms = expected_inputs(module);
  const auto is_distributed = [](const auto& x) {
    return x.coords().communicator().is_distributed();
  };
  if (examples.empty() || std::any_of(examples.begin(), examples.end(), is_distributed))
    examples = made_up_inputs<T, Device>(exec, forms, Example::first);
  std::vector<SparseTensor<T, Device>> others;
  if (!has_ready_made_class(module))
    others = made_up_inputs<T, Device>(exec, forms, Example::second);

  const Evaluating<Accumulator<T>, Device> evaluating(module);
  DryRun dry_run;
  Graph graph = trace_for_checkpoint(exec, module, examples, others);
  std::set<const void*> with_own_training = evaluating.counting_layers();
  with_own_training.insert(dry_run.mode_uses().begin(), dry_run.mode_uses().end());
  SavedLayer root = saved_layer("", module, with_own_training);
  // Any that are left lie outside the module.
  root.has_own_training = root.has_own_training || !with_own_training.empty();
  return {std::move(root), std::move(graph)};
}

/// Whatever goes wrong, the state is still worth saving.
template <class T, class Device>
nn::SavedGraph graph_or_reason(const Exec<Device>& exec, nn::Module<T, Device>& module,
                               const std::vector<SparseTensor<T, Device>>& examples,
                               const nn::State& state) {
  try {
    DryRun::forbid("saves a checkpoint in its forward pass");
    std::string text = to_text(traced_network(exec, module, examples));
    network_from(text, state);  // so that no file has a graph that cannot be read
    return {std::move(text), ""};
  } catch (const std::exception& error) {
    return {"", error.what()};
  } catch (...) {
    return {"", "the network threw an exception on the example"};
  }
}

/// Returns whether the module has features of type `T`.
template <class T, class Real, class Device>
bool add_graph_as(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model,
                  Checkpoint& checkpoint) {
  if constexpr (std::is_same_v<Accumulator<T>, Real>) {
    const auto* const module = dynamic_cast<const nn::Module<T, Device>*>(&model);
    if (module != nullptr) add_graph_on<T, Device>(exec, *module, {}, checkpoint);
    return module != nullptr;
  } else {
    return false;
  }
}

/// For callers that can do without the graph, which a newer release may have written.
std::optional<SavedNetwork> readable_network(const Checkpoint& checkpoint) {
  try {
    return network_from(checkpoint.graph.text, checkpoint.model);
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }
}

template <class Real, class Device>
bool has_same_layers(const SavedLayer& saved, const nn::ModuleTree<Real, Device>& module) {
  const auto& children = ModuleAccess::parts(module).children;
  return std::equal(saved.children.begin(), saved.children.end(), children.begin(), children.end(),
                    [](const SavedLayer& layer, const auto& child) {
                      return has_same_layers(layer, *child.second);
                    });
}

}  // namespace

bool is_ready_made(const nn::Architecture& architecture) {
  const std::string& name = architecture.name;
  return name == "ResNet" || name == "UNet" || name == "CenterPointBackbone" ||
         name == "PillarNetBackbone";
}

SavedNetwork saved_network(const Checkpoint& checkpoint) {
  return blaming(checkpoint, "graph", [&] {
    const nn::SavedGraph& graph = checkpoint.graph;
    if (!graph.text.empty()) return network_from(graph.text, checkpoint.model);
    fail("rebuild", "there is neither a ready-made network nor a graph",
         graph.reason.empty() ? "" : " (" + graph.reason + ")",
         "; build any other network yourself, and restore() it, or save it again with examples "
         "for make_checkpoint() to trace");
  });
}

template <class T, class Device>
void add_graph_on(const Exec<Device>& exec, const nn::Module<T, Device>& model,
                  const std::vector<SparseTensor<T, Device>>& examples, Checkpoint& checkpoint) {
  using Real = Accumulator<T>;
  using Parts = typename ModuleAccess::Types<Real, Device>::Parts;
  const typename Tracer<Device>::Scope pause(nullptr);
  auto& module = static_cast<nn::Module<T, Device>&>(**ModuleAccess::parts(model).owner);
  if (has_ready_made_class(model)) {
    checkpoint.graph = graph_or_reason(exec, module, examples, checkpoint.model);
    return;
  }
  if (is_ready_made(checkpoint.architecture)) checkpoint.architecture = {};
  // A kernel of the user's can write to the state, and nothing can stop it.
  const auto tensors = Parts::tensors(model);
  const std::uint64_t before = digest_of_values<Real, Device>(exec, operation, tensors);
  checkpoint.graph = graph_or_reason(exec, module, examples, checkpoint.model);
  if (digest_of_values<Real, Device>(exec, operation, tensors) == before) return;
  for (const auto& tensor : tensors)
    overwrite(exec, tensor.value.tensor(),
              checkpoint.model.at(tensor.name).template values<Real>());
  checkpoint.graph = {"", "the network writes to its parameters or buffers in evaluation"};
}

template <class Real, class Device>
void add_graph(const Exec<Device>& exec, const nn::ModuleTree<Real, Device>& model,
               Checkpoint& checkpoint) {
  if (!add_graph_as<Real>(exec, model, checkpoint) &&
      !add_graph_as<half>(exec, model, checkpoint) &&
      !add_graph_as<bfloat16>(exec, model, checkpoint)) {
    checkpoint.graph.reason = "the network is a ModuleTree, which has no forward pass";
  }
}

template <class Real, class Device>
void recall_inputs(const Checkpoint& checkpoint, const nn::ModuleTree<Real, Device>& model) {
  auto& parts = ModuleAccess::parts(model);
  const std::lock_guard<std::mutex> lock(parts.inputs_mutex);
  if (!parts.last_inputs.empty()) return;
  const auto network = readable_network(checkpoint);
  if (network && has_same_layers(network->root, model))
    parts.last_inputs = input_forms_of(network->graph);
}

}  // namespace detail

template <class T, class Device>
std::unique_ptr<nn::Module<T, Device>> rebuild(const Exec<Device>& exec,
                                               const Checkpoint& checkpoint) {
  using namespace detail;
  std::unique_ptr<nn::Module<T, Device>> model;
  if (is_ready_made(checkpoint.architecture)) {
    // A file must not ask for far more than it holds. Smaller misfits are named by restore().
    double most = 1e7;
    for (const auto& entry : checkpoint.model) most += 2 * static_cast<double>(entry.second.size());
    model = blaming(checkpoint, "architecture",
                    [&] { return nn::make_network<T, Device>(checkpoint.architecture, most); });
    // Only the graph knows of layers that were appended to it.
    const auto network = readable_network(checkpoint);
    if (network && !has_same_layers(network->root, *model)) model.reset();
  }
  if (!model) {
    const SavedNetwork network = saved_network(checkpoint);
    model = blaming(checkpoint, "graph", [&] {
      return graph_module<T, Device>(exec, network, checkpoint.model, checkpoint.architecture);
    });
  }
  restore(exec, checkpoint, *model);
  return model;
}

#define INSTANTIATE(T, Device)                    \
  LACUNA_COMPILE(detail::add_graph_on<T, Device>) \
  LACUNA_COMPILE(rebuild<T, Device>)
#define INSTANTIATE_TREE(Real, Device)            \
  LACUNA_COMPILE(detail::add_graph<Real, Device>) \
  LACUNA_COMPILE(detail::recall_inputs<Real, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE_TREE)

}  // namespace lacuna
