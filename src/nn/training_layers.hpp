#pragma once

#include <lacuna/nn/norms.hpp>

#include "graph/graph.hpp"

#include <string>

/// The two layers that do something else in training than in evaluation. Each leaves a node in a
/// checkpoint's graph, which passes its input on in evaluation. No model has these nodes, so they
/// are not in the table of operations.
namespace lacuna::detail {

struct DropoutLayerOp {
  static constexpr OpInfo info = {"DropoutLayer", "dropout"};
  double probability = 0;
  std::string counter = {};  ///< the name of the layer's seed

  void fields(Fields& field) {
    field("probability", probability);
    field("counter", counter);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }
  /// In training it advances `seed`.
  template <class T, class Device>
  Variable<T, Device> run_layer(const Exec<Device>& exec, const Variable<T, Device>& x,
                                bool is_training, std::int64_t& seed) const;
};

/// In training, the NormalizeOp that reads it becomes normalize_batch().
struct BatchNormLayerOp {
  static constexpr OpInfo info = {"BatchNormLayer", "normalize"};
  double momentum = 0;
  bool is_per_sample = false;
  std::string counter = {};  ///< the name of the layer's count of batches

  void fields(Fields& field) {
    field("momentum", momentum);
    field("is_per_sample", is_per_sample);
    field("counter", counter);
  }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }
  /// Returns `x`, after leaving this node in the graph of a checkpoint that holds `batches`.
  template <class T, class Device>
  [[nodiscard]] Variable<T, Device> marked(const Variable<T, Device>& x,
                                           const std::int64_t& batches) const;
};

LACUNA_DECLARE_OP(DropoutLayerOp)
LACUNA_DECLARE_OP(BatchNormLayerOp)

/// The name of its counter if it is one of those two, and otherwise null.
const std::string* counter_of(const Op& op);

/// What a graph does in evaluation, without those nodes.
Graph without_training_layers(const Graph& graph);

/// The members of a batch norm layer.
template <class Real, class Device>
struct BatchNormState {
  const nn::BatchNormConfig& config;
  const std::optional<Variable<Real, Device>>& weight;
  const std::optional<Variable<Real, Device>>& bias;
  const Variable<Real, Device>& running_mean;
  const NormStatistics<Real, Device>& running;
  std::int64_t& batches;
};

/// A batch norm in training, which updates the running statistics and the count of batches. With
/// `rectifies`, it also adds the residual and applies ReLU.
template <class T, class Device>
Variable<T, Device> normalize_batch(const Exec<Device>& exec, const Variable<T, Device>& x,
                                    const BatchNormState<Accumulator<T>, Device>& layer,
                                    bool rectifies,
                                    const std::optional<Variable<T, Device>>& residual);

}  // namespace lacuna::detail
