#include "onnx/reader.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "io/files.hpp"

#include <onnx/onnx_pb.h>

#include <cstring>
#include <map>
#include <set>

namespace lacuna::detail {
namespace {

constexpr const char* operation = "read_onnx";

/// Reads nodes one at a time, and knows the names defined so far.
class GraphReader {
 public:
  GraphReader(std::string path, const onnx::GraphProto& proto, PointwiseWeights pointwise)
      : path_(std::move(path)), proto_(proto), pointwise_(pointwise) {
    for (const auto& tensor : proto.initializer()) initializers_[tensor.name()] = &tensor;
  }

  Graph read() {
    for (const auto& input : proto_.input()) {
      if (initializers_.count(input.name()) == 0) values_[input.name()] = 0;
    }
    if (values_.size() != 1) refuse("has ", values_.size(), " inputs, expected 1");
    if (proto_.output_size() == 0) refuse("has no outputs");

    for (int i = 0; i < proto_.node_size(); ++i) {
      node_ = &proto_.node(i);
      place_ = "node " + (node_->name().empty() ? std::to_string(i) : "'" + node_->name() + "'") +
               " (" + node_->op_type() + ")";
      graph_.nodes.push_back(read_node());
    }
    place_ = "the graph";
    for (const auto& output : proto_.output()) {
      graph_.outputs.push_back({output.name(), value_named(output.name())});
    }
    return std::move(graph_);
  }

 private:
  /// The strided convolution that an inverse one undoes.
  struct Rulebook {
    Geometry geometry;
    int input;
  };

  struct Initializer {
    std::vector<std::int64_t> shape;
    std::vector<half> values;
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(operation, path_, ": ", place_, " ", parts...);
  }

  /// A missing attribute reads as 0 or as empty.
  [[nodiscard]] const onnx::AttributeProto& attribute(const std::string& name) const {
    for (const auto& candidate : node_->attribute()) {
      if (candidate.name() == name) return candidate;
    }
    return onnx::AttributeProto::default_instance();
  }

  [[nodiscard]] std::int32_t narrow(const std::string& what, std::int64_t value) const {
    if (!fits_int32(value)) refuse("has ", what, " ", value, ", which overflows int32");
    return static_cast<std::int32_t>(value);
  }

  [[nodiscard]] Index3 triple(const std::string& name, Index3 if_absent) const {
    const auto& ints = attribute(name).ints();
    if (ints.empty()) return if_absent;
    if (ints.size() != 3) refuse("has ", ints.size(), " values in ", name, ", expected 3");
    return {narrow(name, ints[0]), narrow(name, ints[1]), narrow(name, ints[2])};
  }

  [[nodiscard]] int value_named(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) refuse("needs the value '", name, "', which no earlier node makes");
    return found->second;
  }

  [[nodiscard]] std::vector<int> sparse_inputs(int count, int least_names, int most_names) const {
    if (node_->input_size() < least_names || node_->input_size() > most_names) {
      refuse("has ", node_->input_size(), " inputs, expected ", least_names,
             least_names == most_names ? "" : " or " + std::to_string(most_names));
    }
    std::vector<int> inputs;
    for (int i = 0; i < count; ++i) {
      inputs.push_back(value_named(node_->input(i)));
      if (dense_values_.count(inputs.back()) != 0) {
        refuse("reads the dense value '", node_->input(i), "', expected a sparse one");
      }
    }
    return inputs;
  }

  [[nodiscard]] Initializer initializer(const std::string& name, int rank) const {
    const auto found = initializers_.find(name);
    if (found == initializers_.end())
      refuse("needs the initializer '", name, "', which is missing");
    const onnx::TensorProto& tensor = *found->second;
    if (tensor.data_type() != onnx::TensorProto::FLOAT16) {
      refuse("has '", name, "' of data type ", tensor.data_type(), ", expected FLOAT16 (10)");
    }
    if (tensor.dims_size() != rank) {
      refuse("has '", name, "' of rank ", tensor.dims_size(), ", expected ", rank);
    }
    double bytes = sizeof(half);
    for (const std::int64_t extent : tensor.dims()) {
      if (narrow("the extent", extent) < 1) refuse("has '", name, "' with the extent ", extent);
      bytes *= static_cast<double>(extent);
    }
    const std::string& data = tensor.raw_data();
    if (bytes != static_cast<double>(data.size())) {
      refuse("has '", name, "' with ", data.size(), " bytes of raw data, expected ", bytes);
    }
    Initializer result{{tensor.dims().begin(), tensor.dims().end()},
                       std::vector<half>(data.size() / sizeof(half))};
    std::memcpy(static_cast<void*>(result.values.data()), data.data(), data.size());
    return result;
  }

  [[nodiscard]] Activation read_activation() const {
    const std::string& name = attribute("activation").s();
    if (name.empty() || name == "None") return Activation::none();
    if (name == "ReLU") return Activation::relu();
    if (name == "Sigmoid") return Activation::sigmoid();
    refuse("has the activation '", name, "', expected None, ReLU or Sigmoid");
  }

  /// Of a convolution that is not inverse.
  [[nodiscard]] Geometry read_geometry(const Index3& kernel) const {
    if (attribute("transposed").i() != 0) refuse("is transposed, which is not supported");
    const Index3 dilation = triple("dilation", 1);
    try {
      if (attribute("subm").i() != 0) return Geometry::submanifold(kernel, dilation);
      const Index3 stride = triple("stride", 1);
      const Index3 padding = triple("padding", 0);
      // This keeps its input's sites, and must keep their identity too, for a later Add.
      if (kernel == 1 && stride == 1 && padding == 0) return Geometry::submanifold(1);
      return Geometry::strided(kernel, stride, padding, dilation);
    } catch (const InvalidArgument& error) {
      refuse("is not valid: ", error.what());
    }
  }

  [[nodiscard]] const Rulebook& inverse_partner(const Index3& kernel) const {
    const std::string& name = attribute("rulebook").s();
    const auto partner = rulebooks_.find(name);
    if (partner == rulebooks_.end()) {
      refuse("is inverse, but no earlier regular convolution has the rulebook '", name, "'");
    }
    if (partner->second.geometry.kernel() != kernel) {
      refuse("has another kernel size than the convolution of the rulebook '", name, "'");
    }
    return partner->second;
  }

  static std::vector<half> transpose(const std::vector<half>& by_input, std::size_t outputs) {
    const std::size_t inputs = by_input.size() / outputs;
    std::vector<half> by_output(by_input.size());
    for (std::size_t i = 0; i < by_input.size(); ++i) {
      by_output[i % outputs * inputs + i / outputs] = by_input[i];
    }
    return by_output;
  }

  ConvParameters read_convolution(int input) {
    Initializer weights = initializer(node_->input(1), 5);
    const auto extent = [&](int axis) { return static_cast<std::int32_t>(weights.shape[axis]); };
    const Index3 kernel(extent(1), extent(2), extent(3));
    if (triple("kernel_size", kernel) != kernel) {
      refuse("has a kernel_size that differs from its weights, which are [out, k0, k1, k2, in]");
    }
    const bool is_inverse = attribute("inverse").i() != 0;
    const std::int32_t groups = narrow("groups", attribute("groups").i());
    ConvParameters parameters{
        is_inverse ? inverse_partner(kernel).geometry.inverse() : read_geometry(kernel),
        groups == 0 ? 1 : groups,
        extent(0),
        std::move(weights.values),
        {},
        {}};

    const std::string& rulebook = attribute("rulebook").s();
    if (is_inverse) {
      parameters.target = inverse_partner(kernel).input;
    } else if (attribute("subm").i() == 0 && !rulebook.empty()) {
      rulebooks_.insert_or_assign(rulebook, Rulebook{parameters.geometry, input});
    }
    if (pointwise_ == PointwiseWeights::spconv && kernel == 1 && parameters.groups == 1 &&
        parameters.geometry.stride() == 1) {
      parameters.weights = transpose(parameters.weights, extent(0));
    }
    if (node_->input_size() == 3 && !node_->input(2).empty()) {
      parameters.bias = initializer(node_->input(2), 1).values;
      if (parameters.bias.size() != static_cast<std::size_t>(extent(0))) {
        refuse("has a bias of ", parameters.bias.size(), " channels, expected ", extent(0));
      }
    }
    return parameters;
  }

  Node read_node() {
    Node node;
    node.label = place_;
    node.output = graph_.value_count++;
    const std::string& op = node_->op_type();
    if (op == "SparseConvolution") {
      node.op = Node::Op::convolution;
      node.inputs = sparse_inputs(1, 2, 3);
      node.activation = read_activation();
      node.convolution = read_convolution(node.inputs[0]);
    } else if (op == "Add") {
      node.op = Node::Op::add;
      node.inputs = sparse_inputs(2, 2, 2);
    } else if (op == "Relu") {
      node.inputs = sparse_inputs(1, 1, 1);
      node.activation = Activation::relu();
    } else if (op == "ScatterDense") {
      node.op = Node::Op::scatter_dense;
      node.inputs = sparse_inputs(1, 1, 1);
      const std::string& layout = attribute("output_layout").s();
      if (layout == "NCHW32" || layout == "NHWzC") refuse("has the unsupported layout ", layout);
      if (attribute("input_spatial_shape").ints_size() != 0) {
        node.dense_extents = triple("input_spatial_shape", 0);
      }
      dense_values_.insert(node.output);
    } else {
      refuse("is not supported; expected SparseConvolution, Add, Relu or ScatterDense");
    }
    if (node_->output_size() != 1) refuse("has ", node_->output_size(), " outputs, expected 1");
    if (!values_.emplace(node_->output(0), node.output).second) {
      refuse("makes the value '", node_->output(0), "', which exists already");
    }
    return node;
  }

  std::string path_;
  const onnx::GraphProto& proto_;
  PointwiseWeights pointwise_;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::map<std::string, int> values_;
  std::set<int> dense_values_;
  std::map<std::string, Rulebook> rulebooks_;
  const onnx::NodeProto* node_ = nullptr;
  std::string place_ = "the graph";
  Graph graph_;
};

}  // namespace

Graph read_onnx(const std::string& path, PointwiseWeights pointwise) {
  InputFile file = open_input(operation, path);
  if (!fits_int32(static_cast<std::int64_t>(file.size))) {
    fail<FileError>(operation, path, " has ", file.size, " bytes; an ONNX file is under 2 GiB");
  }
  onnx::ModelProto model;
  if (!model.ParseFromIstream(&file.stream) || !model.has_graph()) {
    fail<FileError>(operation, path, " is not an ONNX model, or is cut short");
  }
  return GraphReader(path, model.graph(), pointwise).read();
}

}  // namespace lacuna::detail
