#pragma once

#include <lacuna/deploy/quantization.hpp>

#include "deploy/graph.hpp"
#include "kernels/conv_problem.hpp"

namespace lacuna::detail {

struct PlanSettings {
  ScalarType scalar = ScalarType::f16;
  Quantization quantization = Quantization::none;
  /// Without this, every sparse value of the graph is made.
  bool fuses = true;
  /// For each input, or empty for what the model says.
  std::vector<std::int32_t> channels = {};
};

/// The kernels that run a Graph, which must outlive this. Values keep their numbers, and further
/// ones follow them.
struct Plan {
  struct Value {
    int set;
    std::int32_t channels;
    ScalarType type;
    float step = 1;  ///< the worth of 1 in int8
    bool is_raw = false;

    [[nodiscard]] std::int64_t row_bytes() const { return std::int64_t{channels} * size_of(type); }
  };

  struct Step {
    enum class Kind {
      convolution,  ///< a second input is its residual
      blend,        ///< activates the sum of its inputs, into the channels from `first_channel`
      align,        ///< copies rows to another set of the same sites
    };

    Kind kind;
    const Node* node;
    std::string name;  ///< of all the nodes that it stands for
    std::vector<int> inputs;
    int output;
    Activation activation = {};
    std::int32_t first_channel = 0;
    std::vector<int> expiring = {};  ///< the values that no later step needs

    /// Of a convolution or an alignment.
    [[nodiscard]] Geometry geometry() const;
  };

  struct Output {
    int value;                 ///< sparse
    std::optional<int> dense;  ///< the graph's value that it is scattered to
  };

  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<Output> outputs;
};

/// Throws InvalidArgument, naming the node.
Plan make_plan(const Graph& graph, const PlanSettings& settings);

}  // namespace lacuna::detail
