#include <lacuna/config.hpp>
#include <lacuna/core/scalar.hpp>
#include <lacuna/io/onnx.hpp>

#include "core/fail.hpp"
#include "deploy/stored_preprocessing.hpp"
#include "graph/markers.hpp"
#include "io/files.hpp"
#include "onnx/conventions.hpp"
#include "onnx/own_nodes.hpp"
#include "runtime/quantize.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* operation = "save_onnx";
using AttributeProto = onnx::AttributeProto;
using Shape = std::vector<std::int64_t>;

/// Adds attributes to one node.
struct NodeWriter {
  onnx::NodeProto& node;

  AttributeProto& add(const char* name, AttributeProto::AttributeType type) const {
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(type);
    return attribute;
  }
  void integer(const char* name, std::int64_t value) const {
    add(name, AttributeProto::INT).set_i(value);
  }
  void real(const char* name, float value) const { add(name, AttributeProto::FLOAT).set_f(value); }
  void exact_real(const char* name, double value) const {
    onnx::TensorProto& tensor = *add(name, AttributeProto::TENSOR).mutable_t();
    tensor.set_data_type(onnx::TensorProto::DOUBLE);
    tensor.add_double_data(value);
  }
  void text(const char* name, const std::string& value) const {
    add(name, AttributeProto::STRING).set_s(value);
  }
  void integers(const char* name, const Shape& values) const {
    add(name, AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  }
};

class GraphWriter {
 public:
  GraphWriter(const std::string& path, const ModelData& model, const OnnxOptions& options,
              onnx::GraphProto& proto)
      : path_(path),
        model_(model),
        graph_(model.graph),
        pointwise_(options.pointwise.value_or(model.pointwise)),
        weight_type_(options.weights.value_or(model.weight_type)),
        proto_(proto),
        dialect_(graph_),
        is_raw_(find_raw_values(graph_)) {
    name_values();
    number_nodes();
  }

  /// Returns whether it needed Lacuna's own domain.
  bool write() {
    proto_.set_name("scn");
    bool has_own_nodes = false;
    for (int input = 0; input < graph_.input_count(); ++input) declare(*proto_.add_input(), input);
    for (int node = graph_.input_count(); node < graph_.size(); ++node) {
      if (dialect_.is_implied(node)) continue;
      write_node(node);
      has_own_nodes = has_own_nodes || dialect_.type_of(node) == nullptr;
    }
    for (const int output : graph_.outputs) declare(*proto_.add_output(), output);
    return has_own_nodes;
  }

 private:
  /// A value keeps its name. One that has none is named by its number, unless that is taken.
  void name_values() {
    std::set<std::string> taken;
    for (const Node& node : graph_.nodes) taken.insert(node.value_name);
    for (int value = 0; value < graph_.size(); ++value) {
      std::string name = graph_.value_name(value);
      while (graph_.nodes[value].value_name.empty() && !taken.insert(name).second) name += '_';
      names_.push_back(name);
    }
  }

  /// By their order in the file, which loading and saving again does not change.
  void number_nodes() {
    int written = 0;
    for (int node = 0; node < graph_.size(); ++node) {
      places_.push_back(written);
      if (dialect_.is_implied(node)) continue;
      if (node >= graph_.input_count()) ++written;
      set_numbers_.emplace(graph_.forms[node].set.node, set_numbers_.size());
    }
  }

  [[nodiscard]] Shape per_axis(const Index3& index) const {
    return axes_ == 3 ? Shape{index[0], index[1], index[2]} : Shape{index[1], index[2]};
  }

  void declare(onnx::ValueInfoProto& info, int value) const {
    info.set_name(names_[value]);
    auto& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT16);
    if (graph_.forms[value].kind == ValueKind::dense || graph_.forms[value].channels == 0) return;
    type.mutable_shape()->add_dim()->set_dim_value(1);
    type.mutable_shape()->add_dim()->set_dim_value(graph_.forms[value].channels);
  }

  template <class Stored>
  void add_initializer(const NodeWriter& fields, const std::string& name, const Shape& shape,
                       onnx::TensorProto::DataType type, const std::vector<Stored>& values) {
    onnx::TensorProto& tensor = *proto_.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(type);
    tensor.mutable_dims()->Add(shape.begin(), shape.end());
    tensor.set_raw_data(values.data(), values.size() * sizeof(Stored));
    fields.node.add_input(name);
  }

  template <class Stored>
  void add_rounded(const NodeWriter& fields, const std::string& name, const Shape& shape,
                   onnx::TensorProto::DataType type, const std::vector<double>& values) {
    const std::vector<Stored> rounded(values.begin(), values.end());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!std::isinf(static_cast<double>(rounded[i]))) continue;
      fail<FileError>(operation, path_, ": node '", fields.node.name(), "' has the parameter ",
                      values[i], ", which overflows float", 8 * sizeof(Stored),
                      "; save it in float", 16 * sizeof(Stored));
    }
    add_initializer(fields, name, shape, type, rounded);
  }

  void add_floats(const NodeWriter& fields, const std::string& name, const Shape& shape,
                  const std::vector<double>& values) {
    if (weight_type_ == WeightType::float64) {
      add_initializer(fields, name, shape, onnx::TensorProto::DOUBLE, values);
    } else if (weight_type_ == WeightType::float16) {
      add_rounded<half>(fields, name, shape, onnx::TensorProto::FLOAT16, values);
    } else {
      add_rounded<float>(fields, name, shape, onnx::TensorProto::FLOAT, values);
    }
  }

  void write_parameters(const NodeWriter& fields, int index, const DialectConvolution& conv) {
    for (const auto* const values : {&conv.weights, &conv.bias}) {
      if (std::all_of(values->begin(), values->end(), [](double v) { return std::isfinite(v); }))
        continue;
      fail<FileError>(operation, path_, ": node '", fields.node.name(),
                      "' has a parameter that is not finite");
    }
    const Node& node = graph_.nodes[index];
    const std::vector<float> ranges = weight_ranges(node, conv.weights, conv.out_channels);
    const std::string stem = "spconv" + std::to_string(places_[index]);
    Shape shape = per_axis(conv.geometry.kernel());
    shape.insert(shape.begin(), conv.out_channels);
    shape.push_back(conv.group_inputs());
    if (is_pointwise(conv)) {
      fields.text("pointwise_weights", pointwise_names.at(static_cast<std::size_t>(pointwise_)));
    }
    const bool is_by_input = is_pointwise(conv) && pointwise_ == PointwiseWeights::spconv;
    const auto as_stored = [&](const auto& weights) {
      return is_by_input ? transposed(weights, conv.group_inputs()) : weights;
    };
    if (weight_type_ == WeightType::int8 && !is_raw_[node.inputs.front()]) {
      add_initializer(fields, stem + ".weight", shape, onnx::TensorProto::INT8,
                      as_stored(int8_weights(conv.weights, ranges)));
    } else {
      add_floats(fields, stem + ".weight", shape, as_stored(conv.weights));
    }
    // libspconv's parser reads a bias whether there is one or not.
    add_floats(fields, stem + ".bias", {conv.out_channels},
               conv.bias.empty() ? std::vector<double>(conv.out_channels) : conv.bias);
    if (weight_type_ == WeightType::int8 || !node.int8.weight_ranges.empty() || node.int8.is_int8) {
      fields.add("weight_dynamic_ranges", AttributeProto::FLOATS)
          .mutable_floats()
          ->Add(ranges.begin(), ranges.end());
    }
  }

  /// libspconv shares a map between layers of one name, so a name stands for just one map.
  [[nodiscard]] std::string rulebook_of(int index, const DialectConvolution& conv) const {
    const Node& node = graph_.nodes[index];
    if (conv.geometry.support() != Support::submanifold || conv.partner) {
      return "spconv" + std::to_string(places_[conv.partner.value_or(index)]);
    }
    std::string name =
        "subm" + std::to_string(set_numbers_.at(graph_.forms[node.inputs.front()].set.node));
    for (const Index3& sizes : {conv.geometry.kernel(), conv.geometry.dilation()}) {
      for (int axis = 0; axis < 3; ++axis) name += "_" + std::to_string(sizes[axis]);
    }
    return name;
  }

  void write_convolution(const NodeWriter& fields, int index) {
    const Node& node = graph_.nodes[index];
    const DialectConvolution conv = dialect_.convolution(index);
    const Geometry& geometry = conv.geometry;
    const bool is_submanifold = geometry.support() == Support::submanifold;
    // Undoing a plain 1x1x1 layer changes no site, and its partner has no rulebook of its own.
    const bool is_inverse = conv.partner && !is_submanifold;
    const bool is_transposed = geometry.is_transposed() && !conv.partner;
    write_parameters(fields, index, conv);
    fields.integer("ndim", axes_);
    fields.integer("in_channels", std::int64_t{conv.group_inputs()} * conv.groups);
    fields.integer("out_channels", conv.out_channels);
    fields.integers("kernel_size", per_axis(geometry.kernel()));
    fields.integers("stride", per_axis(is_inverse ? 1 : geometry.stride()));
    fields.integers("padding", per_axis(is_inverse ? 0 : geometry.padding()));
    fields.integers("dilation", per_axis(geometry.dilation()));
    Shape extra = per_axis(is_transposed ? geometry.output_padding() : 0);
    for (int i = 0; is_transposed && i < axes_; ++i) {
      extra[i] += dilation_growth(geometry.kernel(), geometry.dilation(), 3 - axes_ + i);
    }
    fields.integers("output_padding", extra);
    fields.integer("groups", conv.groups);
    fields.integer("subm", is_submanifold ? 1 : 0);
    fields.integer("inverse", is_inverse ? 1 : 0);
    fields.integer("transposed", is_transposed ? 1 : 0);
    fields.text("rulebook", rulebook_of(index, conv));
    if (geometry.support() == Support::floor && !is_inverse) fields.text("support", "floor");
    fields.text("activation", activation_names.at(static_cast<std::size_t>(conv.activation.kind)));
    if (conv.activation.kind == Activation::Kind::leaky_relu) {
      fields.real("negative_slope", static_cast<float>(conv.activation.slope));
      if (weight_type_ == WeightType::float64)
        fields.exact_real("exact_slope", conv.activation.slope);
    }
    const int set = graph_.forms[node.inputs.front()].set.node;
    // A model need not have a ScatterDense to say this.
    if (set < graph_.input_count() && model_.is_xyz) fields.text("format", "xyz");
    if (set < graph_.input_count() && model_.inputs[set].grid) {
      fields.integers("input_spatial_shape", per_axis(model_.inputs[set].grid.value()));
    }
  }

  void write_scatter(const NodeWriter& fields, const Node& node) const {
    fields.text("format", model_.is_xyz ? "xyz" : "zyx");
    const std::optional<Index3>& extents = node.op.as<ScatterDenseOp>()->extents;
    if (!extents) return;
    Shape shape = per_axis(*extents);
    fields.integers("input_spatial_shape", shape);
    shape.insert(shape.begin(), {1, graph_.forms[node.inputs.front()].channels});
    fields.integers("output_shape", shape);
  }

  static void write_ranges(const NodeWriter& fields, const Int8Settings& int8, bool is_sum) {
    for (std::size_t i = 0; i < int8.input_ranges.size(); ++i) {
      const std::string number = is_sum ? std::to_string(i) : "";
      if (int8.input_ranges[i] == 0) continue;
      fields.real(("input" + number + "_dynamic_range").c_str(), int8.input_ranges[i]);
    }
    if (!int8.is_int8 && !int8.gives_int8) return;
    fields.text("precision", int8.is_int8 ? "int8" : "fp16");
    fields.text("output_precision", int8.gives_int8 ? "int8" : "fp16");
  }

  /// Adds what the node was loaded with, where nothing has been written in its place.
  static void write_others(const NodeWriter& fields, const Node& node, bool is_convolution) {
    constexpr int usual_output_bound = 200000;
    std::set<std::string> written;
    for (const AttributeProto& attribute : fields.node.attribute())
      written.insert(attribute.name());
    for (const std::string& bytes : node.other_attributes) {
      AttributeProto attribute;
      if (attribute.ParseFromString(bytes) && written.insert(attribute.name()).second) {
        *fields.node.add_attribute() = std::move(attribute);
      }
    }
    if (is_convolution && written.count("output_bound") == 0) {
      fields.integer("output_bound", usual_output_bound);
    }
  }

  void write_node(int index) {
    const Node& node = graph_.nodes[index];
    const NodeWriter fields{*proto_.add_node()};
    fields.node.set_name(node.name);
    for (const int input : dialect_.inputs_of(index))
      fields.node.add_input(input == Node::absent ? "" : names_[input]);
    fields.node.add_output(names_[index]);
    if (dialect_.type_of(index) == nullptr) {
      fields.node.set_domain(own_domain);
      fields.node.set_op_type(node.op.about().name);
      return write_own_attributes(node, weight_type_ != WeightType::float64, fields.node);
    }
    const std::string type = dialect_.type_of(index);
    fields.node.set_op_type(type);
    if (type == convolution_type) write_convolution(fields, index);
    if (type == concat_type) fields.integer("axis", 1);
    if (type == scatter_type) write_scatter(fields, node);
    if (const auto* const rearrange = node.op.as<RearrangeDenseOp>())
      fields.integers("dims", rearrange->dims);
    write_ranges(fields, node.int8, type == add_type);
    write_others(fields, node, type == convolution_type);
  }

  const std::string& path_;
  const ModelData& model_;
  const Graph& graph_;
  PointwiseWeights pointwise_;
  WeightType weight_type_;
  onnx::GraphProto& proto_;
  DialectView dialect_;
  std::vector<bool> is_raw_;
  std::vector<std::string> names_;
  std::vector<int> places_;
  std::map<int, std::size_t> set_numbers_;
  int axes_ = model_.axes == 2 ? 2 : 3;  ///< of the dialect's nodes
};

/// What libspconv's dialect has no place for.
std::map<std::string, std::string> own_metadata(const ModelData& model, const OnnxOptions& options,
                                                bool has_own_nodes) {
  std::map<std::string, std::string> metadata = model.metadata;
  metadata[features_key] = model.takes_segmentation_features ? "segmentation" : "plain";
  if (model.preprocessing) metadata[preprocessing_key] = to_text(*model.preprocessing);
  for (int i = 0; i < model.graph.input_count(); ++i) {
    InputOp input = *model.graph.nodes[i].op.as<InputOp>();
    input.domain = model.inputs[i].domain;
    metadata[input_key + std::to_string(i)] = to_text(Op(input).attributes());
  }
  if (!has_own_nodes) return metadata;
  Attributes types;
  Fields fields = Fields::writing_to(types);
  ScalarType scalar = model.graph.scalar;
  WeightType weights = options.weights.value_or(model.weight_type);
  type_fields(fields, scalar, weights);
  metadata[types_key] = to_text(types);
  return metadata;
}

}  // namespace
}  // namespace detail

void save_onnx(const std::string& path, const Model& model, const OnnxOptions& options) {
  using namespace detail;
  constexpr int dialect_opset = 11;
  onnx::ModelProto proto;
  proto.set_ir_version(8);
  proto.set_producer_name(own_producer);
  proto.set_producer_version(LACUNA_VERSION);
  auto& opset = *proto.add_opset_import();
  opset.set_domain("ai.onnx");
  opset.set_version(dialect_opset);
  const ModelData& data = ModelAccess::data(model);
  const bool has_own_nodes = GraphWriter(path, data, options, *proto.mutable_graph()).write();
  if (has_own_nodes) {
    auto& own = *proto.add_opset_import();
    own.set_domain(own_domain);
    own.set_version(1);
  }
  for (const auto& [key, value] : own_metadata(data, options, has_own_nodes)) {
    auto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (!fits_int32(static_cast<std::int64_t>(proto.ByteSizeLong()))) {
    fail<FileError>(operation, path, " would have ", proto.ByteSizeLong(),
                    " bytes; an ONNX file is under 2 GiB");
  }
  write_atomically(operation, path, {proto.SerializeAsString()});
}

}  // namespace lacuna
