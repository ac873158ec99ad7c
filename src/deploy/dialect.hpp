#pragma once

#include "graph/graph.hpp"

#include <optional>
#include <string>
#include <vector>

/// Between a Graph and the nodes of libspconv's ONNX dialect. There a convolution holds its own
/// weights and derives its own set, and Add and Concat line up the rows of their inputs.
namespace lacuna::detail {

constexpr const char* convolution_type = "SparseConvolution";
constexpr const char* add_type = "Add";
constexpr const char* relu_type = "Relu";
constexpr const char* concat_type = "Concat";
constexpr const char* scatter_type = "ScatterDense";
constexpr const char* reshape_type = "Reshape";
constexpr const char* transpose_type = "Transpose";

struct DialectConvolution {
  Geometry geometry;
  std::int32_t groups = 1;
  std::int32_t out_channels = 0;
  Activation activation = {};
  std::vector<double> weights = {};  ///< in the layout of Weights
  std::vector<double> bias = {};     ///< or empty
  /// For an inverse convolution, the node that it undoes.
  std::optional<int> partner = {};

  [[nodiscard]] std::int64_t filter_size() const {
    return static_cast<std::int64_t>(weights.size()) / out_channels;
  }
  [[nodiscard]] std::int32_t group_inputs() const {
    return static_cast<std::int32_t>(filter_size() / geometry.taps());
  }
};

/// These add the graph's nodes for one of the dialect, and return its value. `node` has the names,
/// the int8 settings and the features that it reads; its op does not count.
int add_convolution(Graph& graph, Node node, DialectConvolution convolution);
/// For an Add, a Relu or a Concat, as `node.type_name` says.
int add_row_node(Graph& graph, Node node);

/// Sets the channels of each input that has none, from the convolutions that read it.
Graph with_inferred_channels(const Graph& graph);

/// Which nodes of a graph the dialect can express.
class DialectView {
 public:
  explicit DialectView(const Graph& graph);

  /// Null if it has no such node.
  [[nodiscard]] const char* type_of(int node) const { return types_[node]; }
  /// Whether only the dialect's nodes read it, which make it by themselves.
  [[nodiscard]] bool is_implied(int node) const { return is_implied_[node]; }
  /// The features that one of the dialect's nodes reads, or all inputs of another.
  [[nodiscard]] std::vector<int> inputs_of(int node) const;
  [[nodiscard]] DialectConvolution convolution(int node) const;

 private:
  [[nodiscard]] const char* find_type(int node);
  [[nodiscard]] bool has_own_target(int node);
  [[nodiscard]] int unaligned(int value) const;

  const Graph& graph_;
  std::vector<const char*> types_;
  std::vector<std::optional<int>> partners_;
  std::vector<int> strided_;  ///< the convolutions that an inverse one could undo
  std::vector<bool> is_implied_;
};

}  // namespace lacuna::detail
