#include <lacuna/io/onnx.hpp>

#include "core/arithmetic.hpp"
#include "deploy/stored_preprocessing.hpp"
#include "graph/markers.hpp"
#include "io/files.hpp"
#include "kernels/quantize.hpp"
#include "onnx/conventions.hpp"
#include "onnx/node_fields.hpp"
#include "onnx/own_nodes.hpp"
#include "ops/limits.hpp"
#include "runtime/quantize.hpp"

#include <algorithm>
#include <map>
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
    if (node.domain() == own_domain) continue;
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
              std::optional<PointwiseWeights> pointwise, ModelData& model)
      : path_(path),
        proto_(proto),
        pointwise_(pointwise),
        // Nodes may share weights, but a small file must not ask for a huge model that way.
        allowed_values_(
            static_cast<std::int64_t>(std::max<std::uint64_t>(16 * file_bytes, 1 << 24))),
        model_(model),
        graph_(model.graph) {
    for (const auto& tensor : proto.initializer()) initializers_[tensor.name()] = &tensor;
    model_.axes = axes_of(proto, initializers_);
  }

  void read() {
    const bool states_types = read_types();
    if (proto_.node_size() > most_nodes) refuse("has more than ", most_nodes, " nodes");
    for (const auto& input : proto_.input()) {
      if (initializers_.count(input.name()) != 0) continue;
      if (values_.count(input.name()) != 0) refuse("has the input '", input.name(), "' twice");
      values_[input.name()] = add_input(input.name());
    }
    if (values_.empty() || values_.size() > most_ports) {
      refuse("has ", values_.size(), " inputs, expected 1 to ", most_ports);
    }
    if (proto_.output_size() == 0) refuse("has no outputs");
    if (proto_.output_size() > most_ports) refuse("has more than ", most_ports, " outputs");

    for (int i = 0; i < proto_.node_size(); ++i) read_node({path_, proto_.node(i), i, model_.axes});
    for (const auto& output : proto_.output()) {
      if (values_.count(output.name()) == 0)
        refuse("has the output '", output.name(), "', which no node makes");
      const int value = values_.at(output.name());
      if (graph_.forms[value].kind != ValueKind::tensor &&
          graph_.forms[value].kind != ValueKind::dense) {
        refuse("has the output '", output.name(), "', which is no tensor");
      }
      graph_.outputs.push_back(value);
    }
    if (!states_types) model_.weight_type = common_weight_type();
    graph_ = with_inferred_channels(graph_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(operation, path_, ": the graph ", parts...);
  }

  /// Takes Lacuna's own entry out of the metadata.
  std::optional<Attributes> take_metadata(const std::string& key) {
    const auto entry = model_.metadata.extract(key);
    return entry ? std::optional(attributes_from(entry.mapped())) : std::nullopt;
  }

  bool read_types() {
    auto attributes = take_metadata(types_key);
    if (!attributes) return false;
    Fields fields = Fields::reading_from(*attributes);
    type_fields(fields, graph_.scalar, model_.weight_type);
    return true;
  }

  int add_input(const std::string& name) {
    const auto attributes = take_metadata(input_key + std::to_string(graph_.size()));
    const Op op = attributes ? Op(InputOp::info.name, *attributes) : Op(InputOp());
    model_.inputs.emplace_back().domain = op.as<InputOp>()->domain;
    // Its grid is only a default, so the nodes need not fit it.
    InputOp input = *op.as<InputOp>();
    input.domain.reset();
    return graph_.add({input, {}, name, name});
  }

  [[nodiscard]] int value_named(const NodeFields& fields, const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      const bool comes_later = std::any_of(
          proto_.node().begin(), proto_.node().end(),
          [&](const auto& node) { return node.output_size() > 0 && node.output(0) == name; });
      fields.refuse("needs the value '", name, "', which no earlier node makes",
                    comes_later ? "; the graph has a cycle, or is out of order" : "");
    }
    return found->second;
  }

  [[nodiscard]] std::vector<int> read_inputs(const NodeFields& fields,
                                             const std::string& type) const {
    const int given = fields.proto().input_size();
    const bool is_convolution = type == convolution_type;
    const int least = is_convolution || type == add_type ? 2 : 1;
    const int most = type == concat_type ? most_ports : (is_convolution ? 3 : least);
    if (given < least || given > most) {
      fields.refuse("has ", given, " inputs, expected ", least,
                    least == most ? "" : " to " + std::to_string(most));
    }
    std::vector<int> inputs(is_convolution ? 1 : given);
    for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
      const std::string& name = fields.proto().input(i);
      inputs[i] = value_named(fields, name);
      const bool is_dense = type == reshape_type || type == transpose_type;
      if (graph_.forms[inputs[i]].kind == (is_dense ? ValueKind::dense : ValueKind::tensor))
        continue;
      fields.refuse("reads the ",
                    graph_.forms[inputs[i]].kind == ValueKind::dense ? "dense" : "sparse",
                    " value '", name, "', expected a ", is_dense ? "dense" : "sparse", " one");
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
      if (graph_.forms[node].set.node == graph_.forms[input].set.node) partner = node;
    }
    if (geometries_.at(partner).kernel() != kernel) {
      fields.refuse("has another kernel size than the convolution of the rulebook '", name, "'");
    }
    return partner;
  }

  /// Of a pointwise layer whose weights are still as the file has them.
  PointwiseWeights read_pointwise(const NodeFields& fields, const DialectConvolution& conv) const {
    if (const std::string& name = fields.text("pointwise_weights"); !name.empty()) {
      const auto* const found = std::find(pointwise_names.begin(), pointwise_names.end(), name);
      if (found == pointwise_names.end()) {
        fields.refuse("has the pointwise_weights '", name, "', expected spconv or as_shaped");
      }
      return static_cast<PointwiseWeights>(found - pointwise_names.begin());
    }
    if (pointwise_) return *pointwise_;
    if (transposed(conv.weights, conv.out_channels) == conv.weights) return model_.pointwise;
    fields.refuse(
        "has 1x1x1 weights, and the file does not say whether they are [in, out] or [out, in]. "
        "Pass --pointwise_weights=spconv for a network that was trained with spconv 2, or "
        "--pointwise_weights=as_shaped for one from spconv 1, as BEVFusion and the CenterPoint "
        "of libspconv's exporter are. In C++ set OnnxOptions::pointwise, and in C pass a "
        "LACUNA_POINTWISE flag to lacuna_load_model_with");
  }

  void take_weights(const NodeFields& fields, Initializer weights, DialectConvolution& conv,
                    std::vector<float>& ranges) {
    conv.weights = std::move(weights.values);
    if (is_pointwise(conv)) model_.pointwise = read_pointwise(fields, conv);
    const bool is_by_input = is_pointwise(conv) && model_.pointwise == PointwiseWeights::spconv;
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
    ranges = fields.ranges("weight_dynamic_ranges");
    const bool needs_ranges = weights.type == WeightType::int8 || !ranges.empty();
    if (needs_ranges && static_cast<int>(ranges.size()) != conv.out_channels) {
      fields.refuse("has ", ranges.size(), " weight_dynamic_ranges, expected ", conv.out_channels);
    }
    if (weights.type == WeightType::int8) {
      const std::size_t size = conv.filter_size();
      for (std::size_t i = 0; i < conv.weights.size(); ++i) {
        conv.weights[i] = static_cast<float>(conv.weights[i]) * (ranges[i / size] / int8_steps);
      }
    } else if (is_by_input && !fields.has("pointwise_weights")) {
      // Other exporters measure the rows that the shape suggests, which are not the output
      // channels.
      ranges.clear();
    }
  }

  /// Saving must not round any layer. A model of int8 has float32 where it reads raw features.
  [[nodiscard]] WeightType common_weight_type() const {
    if (weight_types_.count(WeightType::float64) != 0) return WeightType::float64;
    const std::vector<bool> is_raw = find_raw_values(graph_);
    const bool has_deep_floats = std::any_of(float_inputs_.begin(), float_inputs_.end(),
                                             [&](int input) { return !is_raw[input]; });
    if (weight_types_.count(WeightType::int8) != 0 && !has_deep_floats) return WeightType::int8;
    if (weight_types_.size() > 1) return WeightType::float32;
    return weight_types_.empty() ? WeightType::float16 : *weight_types_.begin();
  }

  DialectConvolution read_convolution(const NodeFields& fields, Node& node) {
    const int input = node.inputs.front();
    const Activation activation = read_activation(fields);
    Initializer weights = initializer(fields, 1, model_.axes + 2);
    Index3 kernel = 1;
    for (int i = 0; i < model_.axes; ++i) {
      kernel[3 - model_.axes + i] = static_cast<std::int32_t>(weights.shape[1 + i]);
    }
    if (!fields.integers("kernel_size").empty() && fields.per_axis("kernel_size", 1) != kernel) {
      fields.refuse("has a kernel_size that differs from its weights, which are ",
                    describe(weights.shape), " as [out, kernel..., in]");
    }
    std::optional<int> partner;
    if (fields.integer("inverse") != 0) partner = find_partner(fields, input, kernel);
    DialectConvolution conv{
        partner ? geometries_.at(*partner).inverse() : read_geometry(fields, kernel),
        fields.integer("groups") == 0 ? 1 : fields.integer("groups"),
        static_cast<std::int32_t>(weights.shape.front())};
    conv.activation = activation;
    conv.partner = partner;
    weight_types_.insert(weights.type);
    if (weights.type != WeightType::int8) float_inputs_.push_back(input);
    take_weights(fields, std::move(weights), conv, node.int8.weight_ranges);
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
    const int set = graph_.forms[input].set.node;
    if (set >= graph_.input_count() || model_.inputs[set].domain) return;
    const auto extents = fields.integers("input_spatial_shape");
    if (static_cast<int>(extents.size()) != model_.axes ||
        std::any_of(extents.begin(), extents.end(),
                    [](auto e) { return e < 1 || !fits_int32(e); })) {
      return;
    }
    model_.inputs[set].domain = Domain::bounded(fields.per_axis("input_spatial_shape", 1));
  }

  void note_format(const NodeFields& fields) {
    const std::string& format = fields.text("format");
    if (format.empty()) return;
    if (format != "xyz" && format != "zyx")
      fields.refuse("has the format '", format, "', expected xyz or zyx");
    model_.is_xyz = format == "xyz";
  }

  static ScatterDenseOp read_scatter(const NodeFields& fields) {
    const std::string& layout = fields.text("output_layout");
    if (layout == "NCHW32" || layout == "NHWzC") {
      fields.refuse("has the output_layout ", layout, ", which nothing documents; expected NCHW");
    }
    if (fields.integers("input_spatial_shape").empty()) return {};
    return {fields.per_axis("input_spatial_shape", 1)};
  }

  static std::string read_type(const NodeFields& fields) {
    const std::string& type = fields.proto().op_type();
    if (type == "QuantAdd") return add_type;
    std::string known;
    for (const char* own : {convolution_type, add_type, relu_type, concat_type, scatter_type,
                            reshape_type, transpose_type}) {
      if (type == own) return type;
      known += own + std::string(", ");
    }
    fields.refuse("is not supported; expected ", known, "or QuantAdd");
  }

  int add_convolution_node(const NodeFields& fields, Node node) {
    DialectConvolution conv = read_convolution(fields, node);
    const Geometry geometry = conv.geometry;
    const bool has_rulebook =
        !conv.partner && fields.integer("subm") == 0 && !fields.text("rulebook").empty();
    node.other_attributes = fields.unread();
    const int value = add_convolution(graph_, std::move(node), std::move(conv));
    if (has_rulebook) {
      rulebooks_[fields.text("rulebook")].push_back(value);
      geometries_.emplace(value, geometry);
    }
    return value;
  }

  int add_dialect_node(const NodeFields& fields) {
    const std::string type = read_type(fields);
    Node node{InputOp(), read_inputs(fields, type), fields.name(), fields.proto().output(0)};
    node.type_name = type;
    if (type == convolution_type || type == add_type) {
      node.int8.is_int8 = fields.text("precision") == "int8";
      node.int8.gives_int8 = fields.text("output_precision") == "int8";
    }
    if (type == convolution_type || type == scatter_type) {
      node.int8.input_ranges = {fields.range("input_dynamic_range")};
      note_grid(fields, node.inputs.front());
      note_format(fields);
    }
    if (type == convolution_type) return add_convolution_node(fields, std::move(node));
    if (type == add_type) {
      node.int8.input_ranges = {fields.range("input0_dynamic_range"),
                                fields.range("input1_dynamic_range")};
    } else if (type == concat_type) {
      if (fields.has("axis") && fields.integer("axis") != 1 && fields.integer("axis") != -1) {
        fields.refuse("has the axis ", fields.integer("axis"), ", expected 1, the channels");
      }
    } else if (type == scatter_type) {
      node.op = read_scatter(fields);
    } else if (type != relu_type) {
      node.op = RearrangeDenseOp{type == transpose_type, fields.integers("dims")};
    }
    node.other_attributes = fields.unread();
    const bool is_dense = node.op.as<InputOp>() == nullptr;
    return is_dense ? graph_.add(std::move(node)) : add_row_node(graph_, std::move(node));
  }

  int add_own_node(const NodeFields& fields) {
    std::optional<Node> node;
    try {
      node = read_own_node(fields.proto());
    } catch (const InvalidArgument& error) {
      fields.refuse("is not valid: ", error.what());
    }
    if (fields.proto().input_size() > most_nodes)
      fields.refuse("has more than ", most_nodes, " inputs");
    for (const std::string& name : fields.proto().input()) {
      node->inputs.push_back(name.empty() ? Node::absent : value_named(fields, name));
    }
    node->name = fields.name();
    node->value_name = fields.proto().output(0);
    const int value = graph_.add(*std::move(node));
    // Each reader of a constant may get a copy of its own, and a list takes memory for its rows.
    allowed_values_ -= graph_.forms[value].set.rows;
    for (const int input : graph_.nodes[value].inputs) {
      if (input != Node::absent)
        allowed_values_ -= graph_.forms[input].set.rows * graph_.forms[input].channels;
    }
    if (allowed_values_ < 0)
      fields.refuse("and the nodes before it ask for far more values than the file holds");
    return value;
  }

  void read_node(const NodeFields& fields) {
    const onnx::NodeProto& proto = fields.proto();
    const bool is_own = proto.domain() == own_domain;
    if (!is_own) read_type(fields);
    if (proto.output_size() != 1)
      fields.refuse("has ", proto.output_size(), " outputs, expected 1");
    if (values_.count(proto.output(0)) != 0) {
      fields.refuse("makes the value '", proto.output(0), "', which exists already");
    }
    const int before = graph_.size();
    const int value = is_own ? add_own_node(fields) : add_dialect_node(fields);
    values_[proto.output(0)] = value;
    for (int node = before; node < graph_.size(); ++node) {
      const ValueKind kind = graph_.forms[node].kind;
      if (kind != ValueKind::tensor && kind != ValueKind::dense) ++sets_;
    }
    if (sets_ > most_sets)
      fields.refuse("makes more than ", most_sets, " sets of sites and maps in all");
  }

  const std::string& path_;
  const onnx::GraphProto& proto_;
  std::optional<PointwiseWeights> pointwise_;
  std::int64_t allowed_values_;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::map<std::string, int> values_;
  std::map<std::string, std::vector<int>> rulebooks_;  ///< the regular convolutions of each name
  std::map<int, Geometry> geometries_;                 ///< of those
  std::set<WeightType> weight_types_;
  std::vector<int> float_inputs_;  ///< those of convolutions whose weights are not int8
  int sets_ = 0;
  ModelData& model_;
  Graph& graph_;
};

/// Lacuna 0.1.0 marked no file, but its `train` had just this one network.
bool has_first_segmentation_network(const Graph& graph) {
  constexpr int its_convolutions = 34;
  int convolutions = 0;
  std::vector<std::int32_t> widths;  // after each halving and doubling
  const DialectView dialect(graph);
  for (int node = 0; node < graph.size(); ++node) {
    if (dialect.type_of(node) == nullptr || graph.nodes[node].type_name != convolution_type)
      continue;
    ++convolutions;
    const DialectConvolution conv = dialect.convolution(node);
    if (conv.geometry.stride() == 2) widths.push_back(conv.out_channels);
  }
  return convolutions == its_convolutions &&
         widths == std::vector<std::int32_t>{16, 32, 48, 64, 64, 48, 32, 32};
}

void read_origin(const onnx::ModelProto& proto, ModelData& model) {
  const auto features = model.metadata.extract(features_key);
  model.is_from_first_release = !features && proto.producer_name() == own_producer;
  model.takes_segmentation_features =
      features ? features.mapped() == "segmentation"
               : model.is_from_first_release && has_first_segmentation_network(model.graph);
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
  ModelData data;
  for (const auto& entry : model.metadata_props()) data.metadata[entry.key()] = entry.value();
  try {
    GraphReader(path, file.size, model.graph(), pointwise, data).read();
  } catch (const InvalidArgument& error) {
    fail<FileError>(operation, path, ": ", error.what());
  }
  read_origin(model, data);
  const auto stored = data.metadata.extract(preprocessing_key);
  Model result = ModelAccess::model(std::move(data));
  if (!stored) return result;
  try {
    return result.with_preprocessing(preprocessing_from(stored.mapped()));
  } catch (const InvalidArgument& error) {
    fail<FileError>(operation, path, ": its metadata '", preprocessing_key,
                    "' is not valid: ", error.what());
  }
}

}  // namespace lacuna
