#pragma once

#include "graph/op.hpp"

#include <map>
#include <string>
#include <vector>

namespace lacuna::detail {

/// What a model says about running one node in int8.
struct Int8Settings {
  bool is_int8 = false;
  bool gives_int8 = false;
  std::vector<float> input_ranges = {};   ///< by the node's inputs; 0 or absent for none
  std::vector<float> weight_ranges = {};  ///< for each output channel, or empty

  [[nodiscard]] float range(std::size_t input) const {
    return input < input_ranges.size() ? input_ranges[input] : 0;
  }
};

struct Node {
  static constexpr int absent = -1;

  Op op;
  std::vector<int> inputs = {};  ///< earlier nodes, or `absent`
  std::string name = {};         ///< as in its file, or the path of the layer that made it
  std::string value_name = {};
  Int8Settings int8 = {};
  /// What a file in libspconv's dialect calls its operation, or empty.
  std::string type_name = {};
  /// Serialised ONNX attributes that mean nothing here, such as `output_bound`. Saving keeps them.
  std::vector<std::string> other_attributes = {};
  /// For a report, the names of the nodes that it took in, such as "+add+relu".
  std::string fused_names = {};

  /// For example "node 'conv1' (Convolve)".
  [[nodiscard]] std::string label() const;
};

/// A network in order of execution. Each node makes one *value*, which has the node's number: a
/// tensor, a set, a map or a point cloud. The inputs come first.
struct Graph {
  /// That of the features when it was traced. with_scalar_type() gives the graph for another.
  ScalarType scalar = ScalarType::f32;
  std::vector<Node> nodes;
  Forms forms;  ///< one for each node
  std::vector<int> outputs;

  /// Returns the node's value. Where it would make a set or a map that there is already, that value
  /// is returned and nothing is added. Throws InvalidArgument, naming the node, unless it fits.
  int add(Node node);

  [[nodiscard]] int size() const { return static_cast<int>(nodes.size()); }
  [[nodiscard]] int input_count() const;
  /// Its own, or else one made from its number.
  [[nodiscard]] std::string value_name(int value) const;
  /// Whether that input is read for its set alone.
  [[nodiscard]] bool reads_set(int node, std::size_t input) const;
  /// How often the features, or the map, of each value are read. An output counts once.
  [[nodiscard]] std::vector<int> count_readers() const;
  /// Whether each value is the same in every frame.
  [[nodiscard]] std::vector<bool> find_constants() const;

 private:
  std::map<std::string, int> made_;  ///< sets and maps, by operation and inputs
};

/// Makes one graph from another, node by node and in order.
class Rewriter {
 public:
  explicit Rewriter(const Graph& old) : old_(old), values_(old.nodes.size(), Node::absent) {
    graph_.scalar = old.scalar;
  }

  [[nodiscard]] Graph& graph() { return graph_; }
  /// The new value that stands for an old one.
  [[nodiscard]] int operator[](int old_value) const {
    return old_value == Node::absent ? old_value : values_[old_value];
  }
  /// An old node with its inputs translated.
  [[nodiscard]] Node translated(int old_value) const;
  void replace(int old_value, int new_value) { values_[old_value] = new_value; }
  void replace(int old_value, Node node) { replace(old_value, graph_.add(std::move(node))); }
  void keep(int old_value) { replace(old_value, translated(old_value)); }
  /// With the old graph's outputs.
  Graph finish();

 private:
  const Graph& old_;
  Graph graph_;
  std::vector<int> values_;
};

/// Without the nodes that no output needs. Inputs stay.
Graph without_dead_nodes(const Graph& graph);

/// The same network for inputs of these channels, and on these grids. Each list has an entry for
/// each input, or is empty: the channels then stay, and the grids become unknown. Throws
/// InvalidArgument, naming a node that does not fit.
Graph with_inputs(const Graph& graph, const std::vector<std::int32_t>& channels,
                  const std::vector<Domain>& grids);

/// The same network for features of another type. What was held in the type of the features, or in
/// that of their sums, follows; any other type that it names stays.
Graph with_scalar_type(const Graph& graph, ScalarType scalar);

}  // namespace lacuna::detail
