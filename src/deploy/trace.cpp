#include <lacuna/deploy/trace.hpp>

#include "core/buffer.hpp"
#include "core/instantiate.hpp"
#include "deploy/model_from_graph.hpp"
#include "graph/fuse.hpp"
#include "graph/replay.hpp"
#include "nn/trace_module.hpp"
#include "ops/set_ops.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "trace";

ConstantOp downloaded(const Exec<DefaultDevice>& exec, const Value<DefaultDevice>& value) {
  const auto from = [&](const auto& x) {
    const auto values = download<DefaultDevice>(exec, x.features().data(), x.features().size());
    return ConstantOp{x.coords().capacity(), x.channels(), value.scalar(),
                      std::vector<double>(values.begin(), values.end())};
  };
  return std::visit(from, value.variable());
}

/// Replaces each tensor that is the same in every frame, and lies on a list of known size, by its
/// values.
Graph fold_constants(const Exec<DefaultDevice>& exec, const Graph& graph) {
  const std::vector<bool> is_constant = graph.find_constants();
  std::vector<bool> is_trained(graph.nodes.size());
  std::vector<int> folded;
  Rewriter constants(graph);
  for (int value = 0; value < graph.size(); ++value) {
    if (!is_constant[value]) continue;
    constants.keep(value);
    const Node& node = graph.nodes[value];
    const auto* const stored = node.op.as<ConstantOp>();
    is_trained[value] = stored != nullptr && stored->is_trained;
    for (const int input : node.inputs) {
      if (input != Node::absent && is_trained[input]) is_trained[value] = true;
    }
    if (node.op.as<DetachOp>() != nullptr) is_trained[value] = false;
    const Form& form = graph.forms[value];
    if (stored != nullptr || form.kind != ValueKind::tensor || form.set.rows == 0) continue;
    folded.push_back(value);
    constants.graph().outputs.push_back(constants[value]);
  }
  const NoGradient no_gradient;
  const auto results = replay<DefaultDevice>(exec, without_dead_nodes(constants.graph()), {});

  Rewriter rewriter(graph);
  std::size_t next = 0;
  for (int value = 0; value < graph.size(); ++value) {
    Node node = rewriter.translated(value);
    if (next < folded.size() && folded[next] == value) {
      ConstantOp constant = downloaded(exec, results[next++]);
      constant.is_trained = is_trained[value];
      node.op = std::move(constant);
      node.inputs.clear();
    }
    rewriter.replace(value, std::move(node));
  }
  return without_dead_nodes(rewriter.finish());
}

void make_outputs_dense(Graph& graph) {
  for (int& output : graph.outputs) {
    const SetForm set = graph.forms[output].set;
    if (set.is_list && graph.outputs.size() > 1) continue;
    if (set.is_list || !set.domain || *set.domain != Domain::bounded(set.domain->extents())) {
      fail(name, "a dense output needs an example on a bounded grid of three axes, and a module ",
           "that ends on a grid");
    }
    output = graph.add({ScatterDenseOp{set.domain->extents()}, {output}, "scatter"});
  }
}

}  // namespace

ModelData model_from_graph(const Exec<DefaultDevice>& exec, const Graph& graph,
                           const TraceOptions& options) {
  ModelData model{fold_constants(exec, fuse(graph, Fusion::for_storing))};
  if (options.has_dense_output) make_outputs_dense(model.graph);
  model.is_xyz = options.order == AxisOrder::xyz;
  model.weight_type = graph.scalar == ScalarType::f64   ? WeightType::float64
                      : graph.scalar == ScalarType::f16 ? WeightType::float16
                                                        : WeightType::float32;
  return model;
}

}  // namespace detail

template <class T>
Model trace(const Exec<DefaultDevice>& exec, nn::Module<T>& module,
            const std::vector<SparseTensor<T>>& examples, const TraceOptions& options) {
  using namespace detail;
  if (module.is_training()) fail(name, "got a module in training mode; call eval() first");
  return ModelAccess::model(model_from_graph(exec, trace_module(exec, module, examples), options));
}

#define INSTANTIATE(T, Device)                                     \
  template Model trace(const Exec<DefaultDevice>&, nn::Module<T>&, \
                       const std::vector<SparseTensor<T>>&, const TraceOptions&);
LACUNA_EACH_SCALAR(INSTANTIATE, DefaultDevice)

}  // namespace lacuna
