#include <lacuna/config.hpp>
#include <lacuna/core/scalar.hpp>
#include <lacuna/io/onnx.hpp>

#include "core/fail.hpp"
#include "deploy/shapes.hpp"
#include "io/files.hpp"
#include "onnx/dialect.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* operation = "save_onnx";
using Attribute = onnx::AttributeProto;
using Shape = std::vector<std::int64_t>;

/// Adds attributes to one node.
struct Fields {
  onnx::NodeProto& node;

  Attribute& add(const char* name, Attribute::AttributeType type) const {
    Attribute& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(type);
    return attribute;
  }
  void integer(const char* name, std::int64_t value) const {
    add(name, Attribute::INT).set_i(value);
  }
  void real(const char* name, float value) const { add(name, Attribute::FLOAT).set_f(value); }
  void exact_real(const char* name, double value) const {
    onnx::TensorProto& tensor = *add(name, Attribute::TENSOR).mutable_t();
    tensor.set_data_type(onnx::TensorProto::DOUBLE);
    tensor.add_double_data(value);
  }
  void text(const char* name, const std::string& value) const {
    add(name, Attribute::STRING).set_s(value);
  }
  void integers(const char* name, const Shape& values) const {
    add(name, Attribute::INTS).mutable_ints()->Add(values.begin(), values.end());
  }
};

class GraphWriter {
 public:
  GraphWriter(const std::string& path, const Graph& graph, const OnnxOptions& options,
              onnx::GraphProto& proto)
      : path_(path),
        graph_(graph),
        pointwise_(options.pointwise.value_or(graph.pointwise)),
        weight_type_(options.weights.value_or(graph.weight_type)),
        proto_(proto),
        channels_(value_channels(graph, {})) {}

  void write() {
    proto_.set_name("scn");
    for (int input = 0; input < graph_.value_of(0); ++input) declare(*proto_.add_input(), input);
    for (std::size_t i = 0; i < graph_.nodes.size(); ++i) write_node(i);
    for (const int output : graph_.outputs) declare(*proto_.add_output(), output);
  }

 private:
  [[nodiscard]] Shape per_axis(const Index3& index) const {
    return graph_.axes == 3 ? Shape{index[0], index[1], index[2]} : Shape{index[1], index[2]};
  }

  void declare(onnx::ValueInfoProto& info, int value) const {
    info.set_name(graph_.values[value].name);
    auto& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT16);
    if (graph_.values[value].set == Graph::dense || channels_[value] == 0) return;
    type.mutable_shape()->add_dim()->set_dim_value(1);
    type.mutable_shape()->add_dim()->set_dim_value(channels_[value]);
  }

  template <class Stored>
  void add_initializer(const Fields& fields, const std::string& name, const Shape& shape,
                       onnx::TensorProto::DataType type, const std::vector<Stored>& values) {
    onnx::TensorProto& tensor = *proto_.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(type);
    tensor.mutable_dims()->Add(shape.begin(), shape.end());
    tensor.set_raw_data(values.data(), values.size() * sizeof(Stored));
    fields.node.add_input(name);
  }

  template <class Stored>
  void add_rounded(const Fields& fields, const std::string& name, const Shape& shape,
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

  void add_floats(const Fields& fields, const std::string& name, const Shape& shape,
                  const std::vector<double>& values) {
    if (weight_type_ == WeightType::float64) {
      add_initializer(fields, name, shape, onnx::TensorProto::DOUBLE, values);
    } else if (weight_type_ == WeightType::float16) {
      add_rounded<half>(fields, name, shape, onnx::TensorProto::FLOAT16, values);
    } else {
      add_rounded<float>(fields, name, shape, onnx::TensorProto::FLOAT, values);
    }
  }

  void write_parameters(const Fields& fields, std::size_t index, const ConvParameters& conv) {
    for (const auto* const values : {&conv.weights, &conv.bias}) {
      if (std::all_of(values->begin(), values->end(), [](double v) { return std::isfinite(v); }))
        continue;
      fail<FileError>(operation, path_, ": node '", fields.node.name(),
                      "' has a parameter that is not finite");
    }
    const std::string stem = "spconv" + std::to_string(index);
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
    if (weight_type_ == WeightType::int8 &&
        !graph_.values[graph_.nodes[index].inputs.front()].is_raw) {
      add_initializer(fields, stem + ".weight", shape, onnx::TensorProto::INT8,
                      as_stored(conv.int8_weights()));
    } else {
      add_floats(fields, stem + ".weight", shape, as_stored(conv.weights));
    }
    // libspconv's parser reads a bias whether there is one or not.
    add_floats(fields, stem + ".bias", {conv.out_channels},
               conv.bias.empty() ? std::vector<double>(conv.out_channels) : conv.bias);
    if (weight_type_ == WeightType::int8 || !conv.weight_ranges.empty() ||
        graph_.nodes[index].is_int8) {
      const std::vector<float> ranges = conv.ranges();
      fields.add("weight_dynamic_ranges", Attribute::FLOATS)
          .mutable_floats()
          ->Add(ranges.begin(), ranges.end());
    }
  }

  /// libspconv shares a map between layers of one name, so a name stands for just one map.
  [[nodiscard]] std::string rulebook_of(std::size_t index) const {
    const Node& node = graph_.nodes[index];
    const ConvParameters& conv = node.convolution.value();
    if (conv.geometry.support() != Support::submanifold || conv.partner) {
      return "spconv" + std::to_string(conv.partner.value_or(index));
    }
    std::string name = "subm" + std::to_string(graph_.values[node.inputs.front()].set);
    for (const Index3& sizes : {conv.geometry.kernel(), conv.geometry.dilation()}) {
      for (int axis = 0; axis < 3; ++axis) name += "_" + std::to_string(sizes[axis]);
    }
    return name;
  }

  void write_convolution(const Fields& fields, std::size_t index) {
    const Node& node = graph_.nodes[index];
    const ConvParameters& conv = node.convolution.value();
    const Geometry& geometry = conv.geometry;
    const bool is_submanifold = geometry.support() == Support::submanifold;
    // Undoing a plain 1x1x1 layer changes no site, and its partner has no rulebook of its own.
    const bool is_inverse = conv.partner && !is_submanifold;
    const bool is_transposed = geometry.is_transposed() && !conv.partner;
    write_parameters(fields, index, conv);
    fields.integer("ndim", graph_.axes);
    fields.integer("in_channels", std::int64_t{conv.group_inputs()} * conv.groups);
    fields.integer("out_channels", conv.out_channels);
    fields.integers("kernel_size", per_axis(geometry.kernel()));
    fields.integers("stride", per_axis(is_inverse ? 1 : geometry.stride()));
    fields.integers("padding", per_axis(is_inverse ? 0 : geometry.padding()));
    fields.integers("dilation", per_axis(geometry.dilation()));
    Shape extra = per_axis(is_transposed ? geometry.output_padding() : 0);
    for (int i = 0; is_transposed && i < graph_.axes; ++i) {
      extra[i] += dilation_growth(geometry.kernel(), geometry.dilation(), 3 - graph_.axes + i);
    }
    fields.integers("output_padding", extra);
    fields.integer("groups", conv.groups);
    fields.integer("subm", is_submanifold ? 1 : 0);
    fields.integer("inverse", is_inverse ? 1 : 0);
    fields.integer("transposed", is_transposed ? 1 : 0);
    fields.text("rulebook", rulebook_of(index));
    if (geometry.support() == Support::floor && !is_inverse) fields.text("support", "floor");
    fields.text("activation", activation_names.at(static_cast<std::size_t>(node.activation.kind)));
    if (node.activation.kind == Activation::Kind::leaky_relu) {
      fields.real("negative_slope", static_cast<float>(node.activation.slope));
      if (weight_type_ == WeightType::float64)
        fields.exact_real("exact_slope", node.activation.slope);
    }
    const int set = graph_.values[node.inputs.front()].set;
    // A model need not have a ScatterDense to say this.
    if (set < graph_.value_of(0) && graph_.is_xyz) fields.text("format", "xyz");
    if (set < graph_.value_of(0) && graph_.inputs[set].grid) {
      fields.integers("input_spatial_shape", per_axis(graph_.inputs[set].grid.value()));
    }
  }

  void write_scatter(const Fields& fields, const Node& node) const {
    fields.text("format", graph_.is_xyz ? "xyz" : "zyx");
    if (!node.dense_extents) return;
    Shape shape = per_axis(*node.dense_extents);
    fields.integers("input_spatial_shape", shape);
    shape.insert(shape.begin(), {1, channels_[node.inputs.front()]});
    fields.integers("output_shape", shape);
  }

  static void write_ranges(const Fields& fields, const Node& node) {
    for (std::size_t i = 0; i < node.input_ranges.size(); ++i) {
      const std::string number = node.op == Node::Op::add ? std::to_string(i) : "";
      if (node.input_ranges[i] == 0) continue;
      fields.real(("input" + number + "_dynamic_range").c_str(), node.input_ranges[i]);
    }
    if (!node.is_int8 && !node.gives_int8) return;
    fields.text("precision", node.is_int8 ? "int8" : "fp16");
    fields.text("output_precision", node.gives_int8 ? "int8" : "fp16");
  }

  /// Adds what the node was loaded with, where nothing has been written in its place.
  static void write_others(const Fields& fields, const Node& node) {
    constexpr int usual_output_bound = 200000;
    std::set<std::string> written;
    for (const Attribute& attribute : fields.node.attribute()) written.insert(attribute.name());
    for (const std::string& bytes : node.other_attributes) {
      Attribute attribute;
      if (attribute.ParseFromString(bytes) && written.insert(attribute.name()).second) {
        *fields.node.add_attribute() = std::move(attribute);
      }
    }
    if (node.convolution && written.count("output_bound") == 0) {
      fields.integer("output_bound", usual_output_bound);
    }
  }

  void write_node(std::size_t index) {
    const Node& node = graph_.nodes[index];
    const Fields fields{*proto_.add_node()};
    fields.node.set_name(node.name);
    fields.node.set_op_type(name_of(node.op));
    for (const int input : node.inputs) fields.node.add_input(graph_.values[input].name);
    fields.node.add_output(graph_.values[graph_.value_of(index)].name);
    if (node.convolution) write_convolution(fields, index);
    if (node.op == Node::Op::concat) fields.integer("axis", 1);
    if (node.op == Node::Op::scatter_dense) write_scatter(fields, node);
    if (!node.dims.empty()) fields.integers("dims", node.dims);
    write_ranges(fields, node);
    write_others(fields, node);
  }

  const std::string& path_;
  const Graph& graph_;
  PointwiseWeights pointwise_;
  WeightType weight_type_;
  onnx::GraphProto& proto_;
  std::vector<std::int32_t> channels_;
};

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
  const Graph& graph = *ModelAccess::graph(model);
  auto metadata = graph.metadata;
  metadata[features_key] = graph.takes_segmentation_features ? "segmentation" : "plain";
  for (const auto& [key, value] : metadata) {
    auto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  GraphWriter(path, graph, options, *proto.mutable_graph()).write();
  if (!fits_int32(static_cast<std::int64_t>(proto.ByteSizeLong()))) {
    fail<FileError>(operation, path, " would have ", proto.ByteSizeLong(),
                    " bytes; an ONNX file is under 2 GiB");
  }
  write_atomically(operation, path, {proto.SerializeAsString()});
}

}  // namespace lacuna
