#include "nn/bound_graph.hpp"

#include "core/call_name.hpp"
#include "core/instantiate.hpp"
#include "graph/tracer.hpp"
#include "nn/training_layers.hpp"
#include "ops/convolve_op.hpp"
#include "ops/fused_ops.hpp"
#include "ops/normalize_op.hpp"
#include "ops/set_ops.hpp"

namespace lacuna::detail {
namespace {

/// Gives a node's name to the one that a trace makes of it.
class RunningNode final : public RunningLayer {
 public:
  explicit RunningNode(const Node& node) : RunningLayer(&node), node_(node) {}

 private:
  [[nodiscard]] std::string path() const override { return node_.name; }
  [[nodiscard]] std::string description() const override { return node_.op.about().name; }

  const Node& node_;
};

template <class T, class Device>
std::optional<Variable<T, Device>> optional_in(const Exec<Device>& exec, const Value<Device>& x) {
  if (x.kind() == ValueKind::none) return std::nullopt;
  return variable_in<T, Device>(exec, x);
}

}  // namespace

const std::string* state_entry_of(const Node& node) {
  const auto* const constant = node.op.as<ConstantOp>();
  return constant != nullptr && constant->values.empty() && !constant->name.empty()
             ? &constant->name
             : nullptr;
}

const std::string* weights_entry_of(const Graph& graph, int convolution) {
  int weights = graph.nodes[convolution].inputs[ConvolveOp::weights_input];
  while (graph.nodes[weights].op.as<FoldNormOp>() != nullptr ||
         graph.nodes[weights].op.as<DetachOp>() != nullptr) {
    weights = graph.nodes[weights].inputs.front();
  }
  return state_entry_of(graph.nodes[weights]);
}

template <class Real, class Device>
BoundGraph<Real, Device>::BoundGraph(const Exec<Device>& exec, Graph graph,
                                     const nn::ModuleTree<Real, Device>& module)
    : graph_(std::move(graph)), bindings_(graph_.nodes.size()) {
  const auto tensors = live_tensors(module);
  std::map<std::string, std::pair<const Parts*, std::int64_t*>> counters;
  Parts::walk(module, [&](const std::string& prefix, const nn::ModuleTree<Real, Device>& layer) {
    Parts& parts = ModuleAccess::parts(layer);
    for (auto& counter : parts.counters) counters[prefix + counter.name] = {&parts, &counter.value};
  });
  for (int index = 0; index < graph_.size(); ++index) {
    const Node& node = graph_.nodes[index];
    Binding& binding = bindings_[index];
    const auto entry_in = [&node](const auto& entries, const std::string& name) {
      const auto entry = entries.find(name);
      if (entry == entries.end())
        fail("Model", node.label(), " reads '", name, "', which no layer has");
      return entry->second;
    };
    if (const std::string* const name = state_entry_of(node)) {
      binding.constant = entry_in(tensors, *name).value;
    } else if (const auto* const constant = node.op.as<ConstantOp>()) {
      binding.constant = upload_constant<Device>(exec, *constant);
    } else if (const std::string* const counter = counter_of(node.op)) {
      std::tie(binding.layer, binding.counter) = entry_in(counters, *counter);
    } else if (node.op.as<NormalizeOp>() != nullptr) {
      bind_norm(index);
    } else if (node.op.as<ConvolveOp>() != nullptr) {
      if (const std::string* const weights = weights_entry_of(graph_, index))
        binding.weights = tensors.at(*weights);
    }
  }
}

template <class Real, class Device>
void BoundGraph<Real, Device>::bind_norm(int node) {
  const std::vector<int>& inputs = graph_.nodes[node].inputs;
  int source = inputs[NormalizeOp::x_input];
  if (graph_.nodes[source].op.as<DetachOp>() != nullptr) source = graph_.nodes[source].inputs[0];
  if (graph_.nodes[source].op.as<BatchNormLayerOp>() == nullptr) return;
  for (const int statistic :
       {inputs[NormalizeOp::mean_input], inputs[NormalizeOp::variance_input]}) {
    if (statistic != Node::absent && state_entry_of(graph_.nodes[statistic]) != nullptr) continue;
    fail("Model", graph_.nodes[node].label(), " has no running statistics, expected two buffers");
  }
  bindings_[node].marker = source;
}

template <class Real, class Device>
Values<Device> BoundGraph<Real, Device>::run(const Exec<Device>& exec, const Values<Device>& inputs,
                                             const Override<Device>& override) const {
  const bool is_traced = is_tracing<Device>();
  return replay<Device>(exec, graph_, inputs, [&](int index, const Values<Device>& arguments) {
    Value<Device> result = override ? override(index, arguments) : Value<Device>();
    if (result.kind() != ValueKind::none) return result;
    if (!is_traced) return step(exec, index, arguments);
    const Node& node = graph_.nodes[index];
    const RunningNode running(node);
    result = step(exec, index, arguments);
    const bool is_done = result.kind() != ValueKind::none || !node.op.type().has_kernel();
    return is_done ? result : node.op.call<Device>(exec, arguments);
  });
}

template <class Real, class Device>
Value<Device> BoundGraph<Real, Device>::step(const Exec<Device>& exec, int node,
                                             const Values<Device>& inputs) const {
  const Binding& binding = bindings_[node];
  const Op& op = graph_.nodes[node].op;
  if (binding.counter != nullptr) {
    const auto run_layer = [&](const auto& x) -> Value<Device> {
      if (const auto* const dropout = op.as<DropoutLayerOp>())
        return dropout->run_layer(exec, x, binding.is_training(), *binding.counter);
      return op.as<BatchNormLayerOp>()->marked(x, *binding.counter);
    };
    return std::visit(run_layer, inputs.front().variable());
  }
  if (binding.marker != Node::absent && bindings_[binding.marker].is_training())
    return train_norm(exec, node, inputs);
  if (binding.weights && (binding.weights->mask() != nullptr || binding.weights->allows_tf32()))
    return convolve_as_layer(exec, node, inputs);
  return binding.constant;
}

template <class Real, class Device>
Value<Device> BoundGraph<Real, Device>::convolve_as_layer(const Exec<Device>& exec, int node,
                                                          const Values<Device>& inputs) const {
  const ConvolveOp& op = *graph_.nodes[node].op.as<ConvolveOp>();
  const LiveTensor<Real, Device>& weights = *bindings_[node].weights;
  const auto convolve_typed = [&](const auto& x) -> Value<Device> {
    using T = typename std::decay_t<decltype(x)>::value_type;
    RecordedConvOptions<T, Device> options;
    static_cast<ConvSettings&>(options) = op.settings;
    options.allow_tf32 = op.settings.allow_tf32 || weights.allows_tf32();
    options.activation = op.activation;
    options.bias = optional_in<Accumulator<T>, Device>(exec, inputs[ConvolveOp::bias_input]);
    options.residual = optional_in<T, Device>(exec, inputs[ConvolveOp::residual_input]);
    if (weights.mask() != nullptr) options.mask = *weights.mask();
    return convolve(exec, x,
                    variable_in<Accumulator<T>, Device>(exec, inputs[ConvolveOp::weights_input]),
                    op.geometry, inputs[ConvolveOp::target_input].set(), options);
  };
  return std::visit(convolve_typed, inputs[ConvolveOp::x_input].variable());
}

template <class Real, class Device>
Value<Device> BoundGraph<Real, Device>::train_norm(const Exec<Device>& exec, int node,
                                                   const Values<Device>& inputs) const {
  const CallName call(NormalizeOp::info.function);
  const int marker = bindings_[node].marker;
  const BatchNormLayerOp& layer = *graph_.nodes[marker].op.as<BatchNormLayerOp>();
  const auto weight = optional_in<Real, Device>(exec, inputs[NormalizeOp::weight_input]);
  const auto bias = optional_in<Real, Device>(exec, inputs[NormalizeOp::bias_input]);
  const auto mean = variable_in<Real, Device>(exec, inputs[NormalizeOp::mean_input]);
  const auto variance = variable_in<Real, Device>(exec, inputs[NormalizeOp::variance_input]);
  const nn::BatchNormConfig config{graph_.nodes[node].op.as<NormalizeOp>()->norm.epsilon,
                                   layer.momentum, weight.has_value(), layer.is_per_sample};
  const NormStatistics<Real, Device> running{mean.features(), variance.features(), true};
  const BatchNormState<Real, Device> state{config, weight,  bias,
                                           mean,   running, *bindings_[marker].counter};
  const Value<Device>& x = inputs[NormalizeOp::x_input];
  return with_scalar(x.scalar(), [&](auto zero) -> Value<Device> {
    using T = decltype(zero);
    // The statistics have to be summed in the type of the buffers.
    using Work = std::conditional_t<std::is_same_v<Accumulator<T>, Real>, T, Real>;
    return variable_in<T, Device>(
        exec, normalize_batch<Work, Device>(exec, variable_in<Work, Device>(exec, x), state, false,
                                            std::nullopt));
  });
}

#define INSTANTIATE(Real, Device) template class BoundGraph<Real, Device>;
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
