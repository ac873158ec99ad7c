#pragma once

#include <lacuna/coords/geometry.hpp>
#include <lacuna/core/scalar.hpp>
#include <lacuna/kernels/activation.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::detail {

struct ConvParameters {
  Geometry geometry;
  std::int32_t groups = 1;
  std::int32_t out_channels = 0;
  std::vector<half> weights;  ///< in the layout of Weights
  std::vector<half> bias;     ///< or empty
  /// For an inverse convolution, the value onto whose sites it goes.
  std::optional<int> target;
};

/// Values are numbered: 0 is the graph's input, and each node makes one.
struct Node {
  enum class Op { convolution, add, activation, scatter_dense };

  Op op = Op::activation;
  std::string label;        ///< for messages
  std::vector<int> inputs;  ///< a convolution's second, if any, is its residual
  int output = 0;
  Activation activation;
  std::optional<ConvParameters> convolution;
  std::optional<Index3> dense_extents;
};

/// A network in order of execution, in which every input is made before it is used.
struct Graph {
  struct Output {
    std::string name;
    int value = 0;
  };

  std::vector<Node> nodes;
  std::vector<Output> outputs;
  int value_count = 1;
};

/// Folds an Add, and then an activation, into the convolution before it, where nothing else reads
/// the value between them.
void fuse_into_convolutions(Graph& graph);

}  // namespace lacuna::detail
