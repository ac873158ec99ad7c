#include "nn/graph_module.hpp"

#include "core/instantiate.hpp"
#include "graph/fuse.hpp"
#include "graph/tracer.hpp"
#include "nn/bound_graph.hpp"
#include "nn/folded_convolution.hpp"
#include "nn/state_checks.hpp"
#include "nn/training_layers.hpp"
#include "ops/convolve_op.hpp"
#include "ops/weight_gradient.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// A ModuleTree, or a module, with the names and settings of a saved one.
template <class Base, class Real, class Device>
class RebuiltLayer : public Base {
 public:
  /// Those that have their own training, by their paths.
  using Untrainable = std::map<std::string, const nn::ModuleTree<Real, Device>*>;

  [[nodiscard]] std::string description() const override { return description_; }

  void build(const SavedLayer& saved, const std::string& path, const nn::State& state,
             Untrainable& untrainable) {
    const std::string prefix = path.empty() ? path : path + ".";
    description_ = saved.description;
    if (saved.has_own_training) untrainable[path] = this;
    for (const SavedLayer::Tensor& tensor : saved.tensors) {
      const nn::Shape& shape = entry_of("Module", state, prefix + tensor.name).shape();
      if (tensor.is_buffer) {
        this->add_buffer(tensor.name, shape, tensor.initial);
      } else {
        this->add_parameter(tensor.name, shape, tensor.initial, tensor.geometry, tensor.groups);
      }
    }
    if (saved.is_prunable) this->allow_pruning();
    for (const auto& counter : saved.counters) this->add_counter(counter.name, counter.is_seed);
    for (const auto& [kind, settings] : saved.settings) this->add_settings(kind, settings);
    for (const SavedLayer& child : saved.children) {
      using Child = RebuiltLayer<nn::ModuleTree<Real, Device>, Real, Device>;
      this->add(child.name, std::make_unique<Child>())
          .build(child, prefix + child.name, state, untrainable);
    }
  }

 private:
  std::string description_;
};

/// A graph after fuse(), whose convolutions keep their folded weights.
template <class T, class Device>
class FoldedGraph {
  using Real = Accumulator<T>;

 public:
  FoldedGraph(const Exec<Device>& exec, const Graph& plain,
              const nn::ModuleTree<Real, Device>& module)
      : bound_(exec, fuse(without_training_layers(plain), Fusion::for_running), module),
        is_needed_(bound_.graph().nodes.size()) {
    const Graph& graph = bound_.graph();
    const auto tensors = live_tensors(module);
    const std::vector<bool> is_constant = graph.find_constants();
    for (const int output : graph.outputs) is_needed_[output] = true;
    for (int node = graph.size(); node-- > 0;) {
      if (!is_needed_[node]) continue;
      std::vector<int> inputs = graph.nodes[node].inputs;
      if (has_stored_weights(node, is_constant)) {
        convolutions_.try_emplace(node, exec, graph, node, tensors);
        inputs[ConvolveOp::weights_input] = inputs[ConvolveOp::bias_input] = Node::absent;
      }
      for (const int input : inputs) {
        if (input != Node::absent) is_needed_[input] = true;
      }
    }
  }

  Values<Device> run(const Exec<Device>& exec, const Values<Device>& inputs) {
    const NoGradient no_gradient;
    // Nothing reads the value of a node that is passed over, so any will do.
    const Value<Device> unread = inputs.front().set();
    return bound_.run(exec, inputs, [&](int node, const Values<Device>& arguments) {
      if (!is_needed_[node]) return unread;
      const auto folded = convolutions_.find(node);
      if (folded == convolutions_.end()) return Value<Device>();
      const ConvolveOp& op = *bound_.graph().nodes[node].op.template as<ConvolveOp>();
      auto options = options_from<T, Device>(op.settings);
      options.allow_tf32 = op.settings.allow_tf32 || folded->second.allows_tf32();
      options.activation = op.activation;
      if (const auto& residual = arguments[ConvolveOp::residual_input];
          residual.kind() != ValueKind::none) {
        options.residual = variable_in<T, Device>(exec, residual).tensor();
      }
      const auto x = variable_in<T, Device>(exec, arguments[ConvolveOp::x_input]);
      return Value<Device>(folded->second.run(exec, x.tensor(), op.geometry,
                                              arguments[ConvolveOp::target_input].set(), options));
    });
  }

 private:
  [[nodiscard]] bool has_stored_weights(int node, const std::vector<bool>& is_constant) const {
    const Graph& graph = bound_.graph();
    if (graph.nodes[node].op.as<ConvolveOp>() == nullptr) return false;
    const int bias = graph.nodes[node].inputs[ConvolveOp::bias_input];
    return graph.forms[node].scalar == graph.scalar && weights_entry_of(graph, node) != nullptr &&
           (bias == Node::absent || is_constant[bias]);
  }

  BoundGraph<Real, Device> bound_;
  std::vector<bool> is_needed_;
  std::map<int, FoldedConvolution<T, Device>> convolutions_;  ///< by node
};

template <class T, class Device>
class GraphModule final : public RebuiltLayer<nn::MultiModule<T, Device>, Accumulator<T>, Device> {
  using Real = Accumulator<T>;
  using Variables = std::vector<Variable<T, Device>>;

 public:
  GraphModule(const Exec<Device>& exec, const SavedNetwork& network, const nn::State& state,
              nn::Architecture architecture)
      : architecture_(std::move(architecture)) {
    this->build(network.root, "", state, untrainable_);
    plain_.emplace(exec, with_scalar_type(network.graph, scalar_type_of<T>), *this);
    ModuleAccess::parts(*this).last_inputs = input_forms_of(network.graph);
  }

  [[nodiscard]] nn::Architecture architecture() const override { return architecture_; }

  Variables forward_many(const Exec<Device>& exec, const Variables& inputs) override {
    check_modes();
    check_inputs(inputs);
    const detail::Values<Device> values(inputs.begin(), inputs.end());
    const auto results =
        can_run_folded(inputs) ? folded_->run(exec, values) : plain_->run(exec, values);
    Variables outputs;
    outputs.reserve(results.size());
    for (const auto& y : results) outputs.push_back(variable_in<T, Device>(exec, y));
    return outputs;
  }

 private:
  void on_folding(const Exec<Device>* exec) override {
    folded_.reset();
    if (exec != nullptr) folded_.emplace(*exec, plain_->graph(), *this);
  }

  /// Asking is_training() also passes the mark on to this module's own checkpoints.
  void check_modes() const {
    for (const auto& [path, layer] : untrainable_) {
      if (!layer->is_training()) continue;
      fail("Module", path.empty() ? "the network" : "layer '" + path + "'",
           " is in training mode, but its saved graph holds only what it does in evaluation: the "
           "original looks at its mode, or counts its calls. Call eval(), or to train it, build "
           "the original class and restore() the checkpoint into that");
    }
  }

  void check_inputs(const Variables& inputs) const {
    const Graph& graph = plain_->graph();
    if (static_cast<int>(inputs.size()) != graph.input_count())
      fail("Module", "got ", inputs.size(), " inputs, expected ", graph.input_count());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::int64_t channels = graph.forms[i].channels;
      if (channels != 0 && inputs[i].channels() != channels)
        fail("Module", "got ", inputs[i].channels(), " channels in input ", i, ", expected ",
             channels);
    }
  }

  /// Otherwise the plain graph gives the same result, and what else is wanted.
  [[nodiscard]] bool can_run_folded(const Variables& inputs) const {
    const auto needs_gradient = [](const auto& x) { return x.needs_gradient(); };
    return folded_ && !is_tracing<Device>() && !has_training_layer(*this) &&
           !(is_recording() && std::any_of(inputs.begin(), inputs.end(), needs_gradient));
  }

  static bool has_training_layer(const nn::ModuleTree<Real, Device>& module) {
    const auto& children = ModuleAccess::parts(module).children;
    return ModuleAccess::mode(module).is_training ||
           std::any_of(children.begin(), children.end(),
                       [](const auto& child) { return has_training_layer(*child.second); });
  }

  nn::Architecture architecture_;
  typename GraphModule::Untrainable untrainable_;
  std::optional<BoundGraph<Real, Device>> plain_;  ///< made once there are layers to bind it to
  std::optional<FoldedGraph<T, Device>> folded_;
};

}  // namespace

template <class T, class Device>
std::unique_ptr<nn::Module<T, Device>> graph_module(const Exec<Device>& exec,
                                                    const SavedNetwork& network,
                                                    const nn::State& state,
                                                    const nn::Architecture& architecture) {
  return std::make_unique<GraphModule<T, Device>>(exec, network, state, architecture);
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(graph_module<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
