#pragma once

#include <lacuna/coords/geometry.hpp>
#include <lacuna/io/onnx.hpp>
#include <lacuna/kernels/activation.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::detail {

struct ConvParameters {
  Geometry geometry;
  std::int32_t groups = 1;
  std::int32_t out_channels = 0;
  std::vector<double> weights = {};       ///< in the layout of Weights
  std::vector<double> bias = {};          ///< or empty
  std::vector<float> weight_ranges = {};  ///< for each output channel, or empty
  /// For an inverse convolution, the node that it undoes.
  std::optional<int> partner = {};

  [[nodiscard]] std::int64_t filter_size() const {
    return static_cast<std::int64_t>(weights.size()) / out_channels;
  }
  [[nodiscard]] std::int32_t group_inputs() const {
    return static_cast<std::int32_t>(filter_size() / geometry.taps());
  }
  /// The stored ones, or else the largest magnitudes.
  [[nodiscard]] std::vector<float> ranges() const;
  [[nodiscard]] std::vector<std::int8_t> int8_weights() const;
};

struct Node {
  enum class Op { convolution, add, relu, concat, scatter_dense, reshape, transpose };

  Op op = Op::relu;
  std::string name;
  std::vector<int> inputs;
  Activation activation = {};
  std::optional<ConvParameters> convolution = {};

  bool is_int8 = false;
  bool gives_int8 = false;
  std::vector<float> input_ranges = {};

  std::optional<Index3> dense_extents = {};
  std::vector<std::int64_t> dims = {};  ///< of a reshape or a transpose
  /// Serialised ONNX attributes that mean nothing here, such as `output_bound`. Saving keeps them.
  std::vector<std::string> other_attributes = {};

  /// The range at which it would read an input as int8, or 0.
  [[nodiscard]] float int8_range(std::size_t input) const;
  /// For example "node 'conv1' (SparseConvolution)".
  [[nodiscard]] std::string label() const;
};

/// Its name in the ONNX dialect.
const char* name_of(Node::Op op);

/// A network in order of execution. Its *values* are its inputs, and then one for each node. Its
/// *sets* are those of its inputs, and then one for each rule. Values whose sites follow from one
/// input by the same steps have the same set, whatever their rulebooks are called.
struct Graph {
  static constexpr int dense = -1;

  struct Value {
    std::string name;
    int set;  ///< or `dense`
    /// Some of its channels have passed no convolution. Such channels, like metres and intensities,
    /// differ too much in size for int8, and so do their weights.
    bool is_raw;
  };
  struct SetRule {
    int source;
    Geometry geometry;
    int node;  ///< the first that needs it
  };

  int axes = 3;
  bool is_xyz = false;
  WeightType weight_type = WeightType::float16;
  PointwiseWeights pointwise = PointwiseWeights::spconv;
  /// It comes from `lacuna train`, whose features and grid are not those of a detector's scan.
  bool takes_segmentation_features = false;
  /// It was saved by Lacuna 0.1.0, and keeps that release's results.
  bool is_from_first_release = false;
  std::map<std::string, std::string> metadata;  ///< the file's own, which saving keeps
  std::vector<ModelInput> inputs;
  std::vector<Node> nodes;
  std::vector<Value> values;
  std::vector<SetRule> set_rules;
  std::vector<int> outputs;

  /// These return the new value. All inputs come before any node.
  int add_input(const std::string& name);
  int add_node(Node node, const std::string& value_name);

  [[nodiscard]] int value_of(std::size_t node) const {
    return static_cast<int>(inputs.size() + node);
  }
  /// Null for an input.
  [[nodiscard]] const Node* maker_of(int value) const;
  /// Being an output counts as a reader.
  [[nodiscard]] std::vector<int> count_readers() const;

 private:
  int derived_set(int source, const Geometry& geometry);
};

struct ModelAccess {
  static const std::shared_ptr<const Graph>& graph(const Model& model) { return model.graph_; }
  static Model model(Graph graph) { return Model(std::make_shared<const Graph>(std::move(graph))); }
};

}  // namespace lacuna::detail
