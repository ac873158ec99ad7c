#include <lacuna/deploy/to_module.hpp>

#include "core/instantiate.hpp"
#include "deploy/checkpoint_model.hpp"
#include "deploy/model_data.hpp"
#include "graph/markers.hpp"
#include "nn/graph_module.hpp"
#include "ops/convolve_op.hpp"

#include <algorithm>

namespace lacuna {
namespace detail {
namespace {

/// The parts of a name between dots and slashes, which exporters use alike.
std::vector<std::string> path_of(const std::string& name) {
  std::vector<std::string> path;
  const std::string separators("./\0", 3);
  for (std::size_t at = 0; (at = name.find_first_not_of(separators, at)) != std::string::npos;) {
    at += path.emplace_back(name.substr(at, name.find_first_of(separators, at) - at)).size();
  }
  return path;
}

/// Moves a model's weights out of its graph, into layers that are named after its nodes.
class Unpacker {
 public:
  SavedNetwork network{{"", "Model"}, {}};
  nn::State state;

  explicit Unpacker(const Graph& graph) : graph_(graph) {
    for (int node = 0; node < graph.size(); ++node) {
      if (graph.nodes[node].op.as<ConvolveOp>() == nullptr) continue;
      for (const auto input : {ConvolveOp::weights_input, ConvolveOp::bias_input})
        convolutions_.emplace(graph.nodes[node].inputs[input], node);
    }
    Rewriter rewriter(graph);
    for (int value = 0; value < graph.size(); ++value) {
      Node node = rewriter.translated(value);
      const auto* const constant = graph.nodes[value].op.as<ConstantOp>();
      if (constant != nullptr && constant->rows > 0 &&
          (constant->is_trained || !constant->name.empty())) {
        node.op = ConstantOp{constant->rows, constant->channels,  constant->scalar, {},
                             unpack(value),  constant->is_trained};
      }
      rewriter.replace(value, std::move(node));
    }
    network.graph = rewriter.finish();
  }

 private:
  /// Returns the name of its entry in the state.
  std::string unpack(int value) {
    const ConstantOp& constant = *graph_.nodes[value].op.as<ConstantOp>();
    if (constant.values.empty())
      fail("to_module", graph_.nodes[value].label(), " has no values, expected a whole model");
    const auto [low, high] = std::minmax_element(constant.values.begin(), constant.values.end());
    SavedLayer::Tensor tensor{
        "", !constant.is_trained, {*low / 2 + *high / 2, *high / 2 - *low / 2}};
    nn::Shape shape = {constant.rows, constant.channels};
    if (constant.rows == 1) shape.erase(shape.begin());
    std::string wanted = constant.name;
    if (const auto reader = convolutions_.find(value); reader != convolutions_.end()) {
      const Node& node = graph_.nodes[reader->second];
      const bool is_bias = node.inputs[ConvolveOp::weights_input] != value;
      if (wanted.empty()) wanted = node.name + (is_bias ? ".bias" : ".weight");
      if (!is_bias) {
        const ConvolveOp& op = *node.op.as<ConvolveOp>();
        tensor.geometry = op.geometry;
        tensor.groups = op.settings.groups;
        shape = {constant.rows / op.geometry.taps()};
        const Index4 kernel = op.geometry.axes() == 4 ? op.geometry.kernel_4d()
                                                      : Index4(op.geometry.filter_shape(), 1);
        for (int axis = 0; axis < op.geometry.axes(); ++axis) shape.push_back(kernel[axis]);
        shape.push_back(constant.channels);
      }
    }
    std::vector<std::string> path = path_of(wanted);
    for (int number = value; !is_free(path); ++number) path = {"constant" + std::to_string(number)};
    const std::string name = place(path, std::move(tensor));
    state[name] = nn::Array(constant.values, shape);
    return name;
  }

  /// A name may be missing, or be taken by a tensor or a layer. Masks take names too.
  [[nodiscard]] bool is_free(const std::vector<std::string>& path) const {
    std::string name;
    for (const std::string& part : path) {
      name += (name.empty() ? "" : ".") + part;
      if (state.count(name) != 0 || part == "weight_mask" ||
          name.size() >= SavedNetwork::most_path_bytes) {
        return false;
      }
    }
    return !name.empty() && children_.count(name) == 0;
  }

  std::string place(const std::vector<std::string>& path, SavedLayer::Tensor tensor) {
    SavedLayer* layer = &network.root;
    std::string name;
    for (auto part = path.begin(); part + 1 != path.end(); ++part) {
      name += *part;
      const auto [child, is_new] = children_.emplace(name, layer->children.size());
      if (is_new) layer->children.push_back({*part, "Layer"});
      layer = &layer->children[child->second];
      name += '.';
    }
    tensor.name = path.back();
    // Only a layer's first parameter can have a mask.
    if (tensor.geometry && !tensor.is_buffer && tensor.name == "weight" && !layer->is_prunable) {
      layer->is_prunable = tensor.groups == 1;
      layer->tensors.insert(layer->tensors.begin(), std::move(tensor));
    } else {
      layer->tensors.push_back(std::move(tensor));
    }
    return name + path.back();
  }

  const Graph& graph_;
  std::map<int, int> convolutions_;              ///< the first that reads each value
  std::map<std::string, std::size_t> children_;  ///< each layer's place in its parent, by its path
};

}  // namespace

Checkpoint model_checkpoint(const Model& model) {
  // A file in libspconv's dialect names its grids outside the graph.
  std::vector<Domain> grids;
  for (const ModelInput& input : model.inputs()) grids.push_back(input.domain.value_or(Domain()));
  const Graph graph = with_inputs(ModelAccess::data(model).graph, {}, grids);
  Unpacker unpacked(graph);
  Checkpoint checkpoint;
  checkpoint.model = std::move(unpacked.state);
  checkpoint.graph.text = to_text(unpacked.network);
  return checkpoint;
}

}  // namespace detail

template <class T, class Device>
std::unique_ptr<nn::Module<T, Device>> to_module(const Exec<Device>& exec, const Model& model) {
  using namespace detail;
  const Unpacker unpacked(ModelAccess::data(model).graph);
  auto module = graph_module<T, Device>(exec, unpacked.network, unpacked.state, {});
  module->load_state(exec, unpacked.state);
  return module;
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(to_module<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna
