#pragma once

#include <lacuna/ops/convolution.hpp>
#include <lacuna/ops/dense.hpp>

#include "onnx/graph.hpp"

#include <variant>
#include <vector>

namespace lacuna::detail {

/// A Graph with its weights on the default device.
template <class T>
class Network {
 public:
  using Value = std::variant<std::monostate, SparseTensor<T>, Dense<T>>;

  /// Every convolution runs with the kernel, algorithm and TF32 setting of `settings`.
  Network(const Exec<DefaultDevice>& exec, Graph graph, const ConvOptions<T>& settings = {});

  /// One value for each output of the graph. An InvalidArgument names the node. Without `scatters`,
  /// an output that is_dense() stays sparse, so that no rank holds its whole grid.
  [[nodiscard]] std::vector<Value> run(const Exec<DefaultDevice>& exec,
                                       const SparseTensor<T>& input, bool scatters = true) const;
  [[nodiscard]] bool is_dense(std::size_t output) const;

  /// The set on which each output lies, or lay before it became dense.
  [[nodiscard]] std::vector<CoordinateSet<>> output_coords(const Exec<DefaultDevice>& exec,
                                                           const CoordinateSet<>& input) const;

  [[nodiscard]] const Graph& graph() const { return graph_; }

 private:
  struct Parameters {
    Weights<T> weights;
    Vector<T> bias;
  };

  [[nodiscard]] Value run_node(const Exec<DefaultDevice>& exec, std::size_t index,
                               const std::vector<Value>& values, bool scatters) const;

  Graph graph_;
  ConvOptions<T> settings_;
  std::vector<Parameters> parameters_;      ///< for each node
  std::vector<std::vector<int>> expiring_;  ///< for each node, the values that none after it needs
};

}  // namespace lacuna::detail
