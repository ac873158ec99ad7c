#pragma once

#include "graph/replay.hpp"
#include "nn/live_tensors.hpp"

#include <optional>
#include <vector>

namespace lacuna::detail {

/// The name in a State of a constant whose values are there. Null for any other node.
const std::string* state_entry_of(const Node& node);

/// The same for the weights that a ConvolveOp has, or had before norms were folded into them.
const std::string* weights_entry_of(const Graph& graph, int convolution);

/// A checkpoint's graph, joined to the parameters, buffers, counters, masks and modes of a module
/// that has all the entries which it names. The module has to outlive it.
template <class Real, class Device>
class BoundGraph {
 public:
  /// Throws InvalidArgument, naming a node that does not fit the module. Waits for `exec`.
  BoundGraph(const Exec<Device>& exec, Graph graph, const nn::ModuleTree<Real, Device>& module);

  [[nodiscard]] const Graph& graph() const { return graph_; }

  /// As replay(). Each batch norm and dropout follows the mode of its layer.
  Values<Device> run(const Exec<Device>& exec, const Values<Device>& inputs,
                     const Override<Device>& override = {}) const;

 private:
  using Parts = typename ModuleAccess::Types<Real, Device>::Parts;

  /// What one node needs of the module.
  struct Binding {
    Value<Device> constant;
    std::optional<LiveTensor<Real, Device>> weights;  ///< of a convolution
    const Parts* layer = nullptr;                     ///< a batch norm or a dropout
    std::int64_t* counter = nullptr;                  ///< of that layer
    int marker = Node::absent;                        ///< a NormalizeOp's BatchNormLayerOp

    [[nodiscard]] bool is_training() const {
      return ModuleAccess::mode(**layer->owner).is_training;
    }
  };

  void bind_norm(int node);
  /// Empty where the node's own operation does all that is needed.
  Value<Device> step(const Exec<Device>& exec, int node, const Values<Device>& inputs) const;
  Value<Device> convolve_as_layer(const Exec<Device>& exec, int node,
                                  const Values<Device>& inputs) const;
  Value<Device> train_norm(const Exec<Device>& exec, int node, const Values<Device>& inputs) const;

  Graph graph_;
  std::vector<Binding> bindings_;
};

}  // namespace lacuna::detail
