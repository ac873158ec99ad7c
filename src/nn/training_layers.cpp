#include "nn/training_layers.hpp"

#include <lacuna/nn/activations.hpp>

#include "core/dry_run.hpp"
#include "graph/define.hpp"
#include "nn/module_parts.hpp"
#include "ops/normalize_op.hpp"
#include "ops/rectified_norm.hpp"

namespace lacuna {
namespace detail {
namespace {

/// A dry run puts every layer that it knows of into evaluation.
constexpr const char* trains_unknown_layer = "runs a layer in training mode that it did not add()";

template <class O>
const OpType& layer_type() {
  static const OpType type = [] {
    OpType row = basic_type<O>();
    row.inputs = {Slot{ValueKind::tensor}};
    return row;
  }();
  return type;
}

template <class O, class T, class Device>
Variable<T, Device> with_node(const O& op, Variable<T, Device> x, const std::int64_t& counter) {
  Tracer<Device>* const tracer = Tracer<Device>::current();
  if (const auto* const saved = tracer != nullptr ? tracer->saved_as(&counter) : nullptr) {
    O named = op;
    named.counter = saved->name;
    tracer->mark(x, tracer->add(std::move(named), {tracer->value_of(x)}));
  }
  return x;
}

}  // namespace

const OpType& row_of(const DropoutLayerOp* /*op*/) { return layer_type<DropoutLayerOp>(); }
const OpType& row_of(const BatchNormLayerOp* /*op*/) { return layer_type<BatchNormLayerOp>(); }

template <class T, class Device>
Variable<T, Device> DropoutLayerOp::run_layer(const Exec<Device>& exec,
                                              const Variable<T, Device>& x, bool is_training,
                                              std::int64_t& seed) const {
  if (!is_training) return with_node(*this, x, seed);
  DryRun::forbid(trains_unknown_layer);
  const std::uint64_t next = static_cast<std::uint64_t>(seed) + 1;
  seed = static_cast<std::int64_t>(next);
  return dropout(exec, x, probability, next);
}

template <class T, class Device>
Variable<T, Device> BatchNormLayerOp::marked(const Variable<T, Device>& x,
                                             const std::int64_t& batches) const {
  return with_node(*this, x, batches);
}

const std::string* counter_of(const Op& op) {
  if (const auto* const layer = op.as<DropoutLayerOp>()) return &layer->counter;
  const auto* const layer = op.as<BatchNormLayerOp>();
  return layer != nullptr ? &layer->counter : nullptr;
}

Graph without_training_layers(const Graph& graph) {
  Rewriter rewriter(graph);
  for (int value = 0; value < graph.size(); ++value) {
    const Node& node = graph.nodes[value];
    if (counter_of(node.op) != nullptr) {
      rewriter.replace(value, rewriter[node.inputs.front()]);
    } else {
      rewriter.keep(value);
    }
  }
  return rewriter.finish();
}

template <class T, class Device>
Variable<T, Device> normalize_batch(const Exec<Device>& exec, const Variable<T, Device>& x,
                                    const BatchNormState<Accumulator<T>, Device>& layer,
                                    bool rectifies,
                                    const std::optional<Variable<T, Device>>& residual) {
  DryRun::forbid(trains_unknown_layer);
  const nn::BatchNormConfig& config = layer.config;
  const Norm norm =
      config.is_per_sample ? Norm::instance(config.epsilon) : Norm::batch(config.epsilon);
  const auto statistics =
      training_statistics<T, Device>(exec, x.tensor(), norm, config.momentum, layer.running);
  mark_overwritten(layer.running_mean);
  ++layer.batches;
  if (!rectifies) return normalize(exec, x, norm, layer.weight, layer.bias, statistics);
  return record_rectified_norm<T, Device>(exec, x, norm, layer.weight, layer.bias, statistics,
                                          residual);
}

}  // namespace detail

template <class T, class Device>
Variable<T, Device> nn::Dropout<T, Device>::forward(const Exec<Device>& exec,
                                                    const Variable<T, Device>& x) {
  using namespace lacuna::detail;
  const auto run = [&](bool is_training) {
    return DropoutLayerOp{probability_}.run_layer(exec, x, is_training, seed_);
  };
  if (!ModuleAccess::mode(*this).is_training) return run(false);
  return this->as_layer(exec, x.coords().communicator(), [&] { return run(true); });
}

#define INSTANTIATE(T, Device)                                                               \
  template class nn::Dropout<T, Device>;                                                     \
  template Variable<T, Device> detail::DropoutLayerOp::run_layer(LACUNA_ON(T, Device), bool, \
                                                                 std::int64_t&) const;       \
  template Variable<T, Device> detail::BatchNormLayerOp::marked(const Variable<T, Device>&,  \
                                                                const std::int64_t&) const;  \
  LACUNA_COMPILE(detail::normalize_batch<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
