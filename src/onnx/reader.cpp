#include <lacuna/io/onnx.hpp>

#include "deploy/shapes.hpp"
#include "io/files.hpp"
#include "kernels/quantize.hpp"
#include "onnx/dialect.hpp"
#include "onnx/node_fields.hpp"
#include "ops/limits.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* operation = "load_onnx";
constexpr int most_nodes = 16384;
constexpr int most_sets = 1024;
constexpr int most_ports = 256;

int axes_of(const onnx::GraphProto& graph,
            const std::map<std::string, const onnx::TensorProto*>& initializers) {
  for (const auto& node : graph.node()) {
    const auto weights = initializers.find(node.input_size() > 1 ? node.input(1) : "");
    if (weights != initializers.end()) return weights->second->dims_size() == 4 ? 2 : 3;
    for (const auto& attribute : node.attribute()) {
      if (attribute.name() == "input_spatial_shape") return attribute.ints_size() == 2 ? 2 : 3;
    }
  }
  return 3;
}

/// Reads nodes one at a time, and knows the names defined so far.
class GraphReader {
 public:
  GraphReader(const std::string& path, std::uint64_t file_bytes, const onnx::GraphProto& proto,
              std::optional<PointwiseWeights> pointwise)
      : path_(path),
        proto_(proto),
        pointwise_(pointwise),
        // Nodes may share weights, but a small file must not ask for a huge model that way.
        allowed_values_(
            static_cast<std::int64_t>(std::max<std::uint64_t>(16 * file_bytes, 1 << 24))) {
    for (const auto& tensor : proto.initializer()) initializers_[tensor.name()] = &tensor;
    graph_.axes = axes_of(proto, initializers_);
  }

  Graph read() {
    if (proto_.node_size() > most_nodes) refuse("has more than ", most_nodes, " nodes");
    for (const auto& input : proto_.input()) {
      if (initializers_.count(input.name()) != 0) continue;
      if (values_.count(input.name()) != 0) refuse("has the input '", input.name(), "' twice");
      values_[input.name()] = graph_.add_input(input.name());
    }
    if (values_.empty() || values_.size() > most_ports) {
      refuse("has ", values_.size(), " inputs, expected 1 to ", most_ports);
    }
    if (proto_.output_size() == 0) refuse("has no outputs");
    if (proto_.output_size() > most_ports) refuse("has more than ", most_ports, " outputs");

    for (int i = 0; i < proto_.node_size(); ++i) read_node({path_, proto_.node(i), i, graph_.axes});
    for (const auto& output : proto_.output()) {
      if (values_.count(output.name()) == 0)
        refuse("has the output '", output.name(), "', which no node makes");
      graph_.outputs.push_back(values_.at(output.name()));
    }
    graph_.weight_type = common_weight_type();
    infer_input_channels(graph_);
    try {
      value_channels(graph_, {});
    } catch (const InvalidArgument& error) {
      fail<FileError>(operation, path_, ": ", error.what());
    }
    return std::move(graph_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(operation, path_, ": the graph ", parts...);
  }

  [[nodiscard]] int value_named(const NodeFields& fields, const std::string& name,
                                bool is_dense) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      const bool comes_later = std::any_of(
          proto_.node().begin(), proto_.node().end(),
          [&](const auto& node) { return node.output_size() > 0 && node.output(0) == name; });
      fields.refuse("needs the value '", name, "', which no earlier node makes",
                    comes_later ? "; the graph has a cycle, or is out of order" : "");
    }
    if ((graph_.values[found->second].set == Graph::dense) != is_dense) {
      fields.refuse("reads the ", is_dense ? "sparse" : "dense", " value '", name, "', expected a ",
                    is_dense ? "dense" : "sparse", " one");
    }
    return found->second;
  }

  [[nodiscard]] std::vector<int> read_inputs(const NodeFields& fields, Node::Op op) const {
    const int given = fields.proto().input_size();
    const bool is_convolution = op == Node::Op::convolution;
    const int least = is_convolution || op == Node::Op::add ? 2 : 1;
    const int most = op == Node::Op::concat ? most_ports : (is_convolution ? 3 : least);
    if (given < least || given > most) {
      fields.refuse("has ", given, " inputs, expected ", least,
                    least == most ? "" : " to " + std::to_string(most));
    }
    std::vector<int> inputs(is_convolution ? 1 : given);
    for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
      inputs[i] = value_named(fields, fields.proto().input(i), op > Node::Op::scatter_dense);
    }
    return inputs;
  }

  Initializer initializer(const NodeFields& fields, int input, int rank) {
    const std::string& name = fields.proto().input(input);
    const auto found = initializers_.find(name);
    if (found == initializers_.end())
      fields.refuse("needs the initializer '", name, "', which is missing");
    Initializer result = fields.decode(*found->second, rank);
    allowed_values_ -= static_cast<std::int64_t>(result.values.size());
    if (allowed_values_ < 0) fields.refuse("and the nodes before it share their weights too often");
    return result;
  }

  static Activation read_activation(const NodeFields& fields) {
    const std::string& name = fields.text("activation");
    const auto* const found = std::find(activation_names.begin(), activation_names.end(), name);
    if (name.empty()) return Activation::none();
    if (found == activation_names.end()) {
      fields.refuse("has the activation '", name, "', expected None, ReLU, LeakyReLU or Sigmoid");
    }
    const auto kind = static_cast<Activation::Kind>(found - activation_names.begin());
    if (kind != Activation::Kind::leaky_relu) return {kind, 0};
    if (fields.has("exact_slope")) return Activation::leaky_relu(fields.exact_real("exact_slope"));
    return fields.has("negative_slope") ? Activation::leaky_relu(fields.real("negative_slope"))
                                        : Activation::leaky_relu();
  }

  /// Of a convolution that is not inverse.
  static Geometry read_geometry(const NodeFields& fields, const Index3& kernel) {
    const Index3 dilation = fields.per_axis("dilation", 1);
    try {
      if (fields.integer("subm") != 0) return Geometry::submanifold(kernel, dilation);
      const Index3 stride = fields.per_axis("stride", 1);
      const Index3 padding = fields.per_axis("padding", 0);
      if (fields.integer("transposed") != 0) {
        Index3 extra = fields.per_axis("output_padding", 0);
        for (int axis = 0; axis < 3; ++axis) {
          extra[axis] = fields.narrow("output_padding",
                                      extra[axis] - dilation_growth(kernel, dilation, axis));
        }
        return Geometry::transposed(kernel, stride, padding, extra, dilation);
      }
      // This keeps its input's sites, and must keep their identity too, for a later Add.
      if (kernel == 1 && stride == 1 && padding == 0) return Geometry::submanifold(1);
      const std::string& support = fields.text("support");
      if (!support.empty() && support != "floor") {
        fields.refuse("has the support '", support, "', expected floor or none");
      }
      return Geometry::strided(kernel, stride, padding, dilation,
                               support.empty() ? Support::reached : Support::floor);
    } catch (const InvalidArgument& error) {
      fields.refuse("is not valid: ", error.what());
    }
  }

  /// Of several nodes with one rulebook, the one that made the input's sites, or else the latest.
  [[nodiscard]] int find_partner(const NodeFields& fields, int input, const Index3& kernel) const {
    const std::string& name = fields.text("rulebook");
    const auto named = rulebooks_.find(name);
    if (named == rulebooks_.end()) {
      fields.refuse("is inverse, but no earlier regular convolution has the rulebook '", name, "'");
    }
    int partner = named->second.back();
    for (const int node : named->second) {
      if (graph_.values[graph_.value_of(node)].set == graph_.values[input].set) partner = node;
    }
    if (graph_.nodes[partner].convolution.value().geometry.kernel() != kernel) {
      fields.refuse("has another kernel size than the convolution of the rulebook '", name, "'");
    }
    return partner;
  }

  /// Of a pointwise layer whose weights are still as the file has them.
  PointwiseWeights read_pointwise(const NodeFields& fields, const ConvParameters& conv) const {
    if (const std::string& name = fields.text("pointwise_weights"); !name.empty()) {
      const auto* const found = std::find(pointwise_names.begin(), pointwise_names.end(), name);
      if (found == pointwise_names.end()) {
        fields.refuse("has the pointwise_weights '", name, "', expected spconv or as_shaped");
      }
      return static_cast<PointwiseWeights>(found - pointwise_names.begin());
    }
    if (pointwise_) return *pointwise_;
    if (transposed(conv.weights, conv.out_channels) == conv.weights) return graph_.pointwise;
    fields.refuse(
        "has 1x1x1 weights, and the file does not say whether they are [in, out] or [out, in]. "
        "Pass --pointwise_weights=spconv for a network that was trained with spconv 2, or "
        "--pointwise_weights=as_shaped for one from spconv 1, as BEVFusion and the CenterPoint "
        "of libspconv's exporter are. In C++ set OnnxOptions::pointwise, and in C pass a "
        "LACUNA_POINTWISE flag to lacuna_load_model_with");
  }

  void take_weights(const NodeFields& fields, Initializer weights, ConvParameters& conv) {
    conv.weights = std::move(weights.values);
    if (is_pointwise(conv)) graph_.pointwise = read_pointwise(fields, conv);
    const bool is_by_input = is_pointwise(conv) && graph_.pointwise == PointwiseWeights::spconv;
    if (is_by_input) conv.weights = transposed(conv.weights, conv.out_channels);
    if (conv.groups < 1 || conv.out_channels % conv.groups != 0) {
      fields.refuse("has ", conv.groups, " groups, expected a divisor of its ", conv.out_channels,
                    " output channels");
    }
    if (conv.filter_size() > max_filter_values ||
        std::int64_t{conv.group_inputs()} * conv.groups > max_channels) {
      fields.refuse("has more than ", max_channels, " input channels, or ", max_filter_values,
                    " weights for one output channel");
    }
    conv.weight_ranges = fields.ranges("weight_dynamic_ranges");
    const bool needs_ranges = weights.type == WeightType::int8 || !conv.weight_ranges.empty();
    if (needs_ranges && static_cast<int>(conv.weight_ranges.size()) != conv.out_channels) {
      fields.refuse("has ", conv.weight_ranges.size(), " weight_dynamic_ranges, expected ",
                    conv.out_channels);
    }
    if (weights.type == WeightType::int8) {
      const std::size_t size = conv.filter_size();
      for (std::size_t i = 0; i < conv.weights.size(); ++i) {
        conv.weights[i] =
            static_cast<float>(conv.weights[i]) * (conv.weight_ranges[i / size] / int8_steps);
      }
    } else if (is_by_input && !fields.has("pointwise_weights")) {
      // Other exporters measure the rows that the shape suggests, which are not the output
      // channels.
      conv.weight_ranges.clear();
    }
  }

  /// Saving must not round any layer. A model of int8 has float32 where it reads raw features.
  [[nodiscard]] WeightType common_weight_type() const {
    if (weight_types_.count(WeightType::float64) != 0) return WeightType::float64;
    if (weight_types_.count(WeightType::int8) != 0 && !has_deep_floats_) return WeightType::int8;
    if (weight_types_.size() > 1) return WeightType::float32;
    return weight_types_.empty() ? WeightType::float16 : *weight_types_.begin();
  }

  ConvParameters read_convolution(const NodeFields& fields, int input) {
    Initializer weights = initializer(fields, 1, graph_.axes + 2);
    Index3 kernel = 1;
    for (int i = 0; i < graph_.axes; ++i) {
      kernel[3 - graph_.axes + i] = static_cast<std::int32_t>(weights.shape[1 + i]);
    }
    if (!fields.integers("kernel_size").empty() && fields.per_axis("kernel_size", 1) != kernel) {
      fields.refuse("has a kernel_size that differs from its weights, which are ",
                    describe(weights.shape), " as [out, kernel..., in]");
    }
    std::optional<int> partner;
    if (fields.integer("inverse") != 0) partner = find_partner(fields, input, kernel);
    ConvParameters conv{partner ? graph_.nodes[*partner].convolution.value().geometry.inverse()
                                : read_geometry(fields, kernel),
                        fields.integer("groups") == 0 ? 1 : fields.integer("groups"),
                        static_cast<std::int32_t>(weights.shape.front())};
    conv.partner = partner;
    if (!partner && fields.integer("subm") == 0 && !fields.text("rulebook").empty()) {
      rulebooks_[fields.text("rulebook")].push_back(static_cast<int>(graph_.nodes.size()));
    }
    weight_types_.insert(weights.type);
    has_deep_floats_ =
        has_deep_floats_ || (weights.type != WeightType::int8 && !graph_.values[input].is_raw);
    take_weights(fields, std::move(weights), conv);
    if (fields.proto().input_size() == 3 && !fields.proto().input(2).empty()) {
      Initializer bias = initializer(fields, 2, 1);
      weight_types_.insert(bias.type);
      conv.bias = std::move(bias.values);
      if (static_cast<int>(conv.bias.size()) != conv.out_channels) {
        fields.refuse("has a bias of ", conv.bias.size(), " channels, expected ",
                      conv.out_channels);
      }
    }
    return conv;
  }

  /// The first layer on an input's sites tells the grid of the export, which is only a default.
  void note_grid(const NodeFields& fields, int input) {
    const int set = graph_.values[input].set;
    if (set >= graph_.value_of(0) || graph_.inputs[set].grid) return;
    const auto extents = fields.integers("input_spatial_shape");
    if (static_cast<int>(extents.size()) != graph_.axes ||
        std::any_of(extents.begin(), extents.end(),
                    [](auto e) { return e < 1 || !fits_int32(e); })) {
      return;
    }
    graph_.inputs[set].grid = fields.per_axis("input_spatial_shape", 1);
  }

  void note_format(const NodeFields& fields) {
    const std::string& format = fields.text("format");
    if (format.empty()) return;
    if (format != "xyz" && format != "zyx")
      fields.refuse("has the format '", format, "', expected xyz or zyx");
    graph_.is_xyz = format == "xyz";
  }

  static void read_scatter(const NodeFields& fields, Node& node) {
    const std::string& layout = fields.text("output_layout");
    if (layout == "NCHW32" || layout == "NHWzC") {
      fields.refuse("has the output_layout ", layout, ", which nothing documents; expected NCHW");
    }
    if (!fields.integers("input_spatial_shape").empty()) {
      node.dense_extents = fields.per_axis("input_spatial_shape", 1);
    }
  }

  static std::vector<std::int64_t> read_dims(const NodeFields& fields, Node::Op op) {
    std::vector<std::int64_t> dims = fields.integers("dims");
    if (dims.empty() || dims.size() > DenseLayout::most_rank) {
      fields.refuse("has ", dims.size(), " values in dims, expected 1 to ",
                    +DenseLayout::most_rank);
    }
    std::vector<std::int64_t> axes(dims.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (op == Node::Op::transpose && !std::is_permutation(dims.begin(), dims.end(), axes.begin())) {
      fields.refuse("has the dims ", describe(dims), ", expected each axis once");
    }
    const auto unknown = std::count_if(dims.begin(), dims.end(), [](auto e) { return e < 1; });
    if (op == Node::Op::reshape &&
        (unknown > 1 || unknown != std::count(dims.begin(), dims.end(), -1))) {
      fields.refuse("has the dims ", describe(dims), ", expected positive ones and at most one -1");
    }
    return dims;
  }

  static Node::Op read_op(const NodeFields& fields) {
    const std::string& type = fields.proto().op_type();
    if (type == "QuantAdd") return Node::Op::add;
    std::string known;
    for (int op = 0; op <= static_cast<int>(Node::Op::transpose); ++op) {
      if (type == name_of(static_cast<Node::Op>(op))) return static_cast<Node::Op>(op);
      known += name_of(static_cast<Node::Op>(op)) + std::string(", ");
    }
    fields.refuse("is not supported; expected ", known, "or QuantAdd");
  }

  void read_node(const NodeFields& fields) {
    const Node::Op op = read_op(fields);
    Node node{op, fields.name(), read_inputs(fields, op)};
    if (op == Node::Op::convolution || op == Node::Op::add) {
      node.is_int8 = fields.text("precision") == "int8";
      node.gives_int8 = fields.text("output_precision") == "int8";
    }
    if (op == Node::Op::convolution || op == Node::Op::scatter_dense) {
      node.input_ranges = {fields.range("input_dynamic_range")};
      note_grid(fields, node.inputs.front());
      note_format(fields);
    }
    if (op == Node::Op::convolution) {
      node.activation = read_activation(fields);
      node.convolution = read_convolution(fields, node.inputs.front());
    } else if (op == Node::Op::add) {
      node.input_ranges = {fields.range("input0_dynamic_range"),
                           fields.range("input1_dynamic_range")};
    } else if (op == Node::Op::relu) {
      node.activation = Activation::relu();
    } else if (op == Node::Op::concat) {
      if (fields.has("axis") && fields.integer("axis") != 1 && fields.integer("axis") != -1) {
        fields.refuse("has the axis ", fields.integer("axis"), ", expected 1, the channels");
      }
    } else if (op == Node::Op::scatter_dense) {
      read_scatter(fields, node);
    } else {
      node.dims = read_dims(fields, op);
    }
    const onnx::NodeProto& proto = fields.proto();
    if (proto.output_size() != 1)
      fields.refuse("has ", proto.output_size(), " outputs, expected 1");
    if (values_.count(proto.output(0)) != 0) {
      fields.refuse("makes the value '", proto.output(0), "', which exists already");
    }
    node.other_attributes = fields.unread();
    values_[proto.output(0)] = graph_.add_node(std::move(node), proto.output(0));
    if (graph_.set_rules.size() > most_sets)
      fields.refuse("makes more than ", most_sets, " sets of sites in all");
  }

  const std::string& path_;
  const onnx::GraphProto& proto_;
  std::optional<PointwiseWeights> pointwise_;
  std::int64_t allowed_values_;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::map<std::string, int> values_;
  std::map<std::string, std::vector<int>> rulebooks_;  ///< the regular convolutions of each name
  std::set<WeightType> weight_types_;
  bool has_deep_floats_ = false;
  Graph graph_;
};

/// Lacuna 0.1.0 marked no file, but its `train` had just this one network.
bool has_first_segmentation_network(const Graph& graph) {
  constexpr int its_convolutions = 34;
  int convolutions = 0;
  std::vector<std::int32_t> widths;  // after each halving and doubling
  for (const Node& node : graph.nodes) {
    if (!node.convolution) continue;
    ++convolutions;
    if (node.convolution->geometry.stride() == 2) widths.push_back(node.convolution->out_channels);
  }
  return convolutions == its_convolutions &&
         widths == std::vector<std::int32_t>{16, 32, 48, 64, 64, 48, 32, 32};
}

void read_metadata(const onnx::ModelProto& model, Graph& graph) {
  for (const auto& entry : model.metadata_props()) graph.metadata[entry.key()] = entry.value();
  const auto features = graph.metadata.extract(features_key);
  graph.is_from_first_release = !features && model.producer_name() == own_producer;
  graph.takes_segmentation_features =
      features ? features.mapped() == "segmentation"
               : graph.is_from_first_release && has_first_segmentation_network(graph);
}

}  // namespace
}  // namespace detail

Model load_onnx(const std::string& path, const OnnxOptions& options) {
  using namespace detail;
  InputFile file = open_input(operation, path);
  if (!fits_int32(static_cast<std::int64_t>(file.size))) {
    fail<FileError>(operation, path, " has ", file.size, " bytes; an ONNX file is under 2 GiB");
  }
  onnx::ModelProto model;
  if (!model.ParseFromIstream(&file.stream) || !model.has_graph()) {
    fail<FileError>(operation, path, " is not an ONNX model, or is cut short");
  }
  // Lacuna 0.1.0 did not say how it wrote 1x1x1 weights, but it had this default.
  std::optional<PointwiseWeights> pointwise = options.pointwise;
  if (!pointwise && model.producer_name() == own_producer) pointwise = PointwiseWeights::spconv;
  Graph graph = GraphReader(path, file.size, model.graph(), pointwise).read();
  read_metadata(model, graph);
  return ModelAccess::model(std::move(graph));
}

}  // namespace lacuna
