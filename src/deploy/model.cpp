#include <lacuna/deploy/model.hpp>

#include "coords/describe.hpp"
#include "deploy/shapes.hpp"

#include <algorithm>
#include <array>
#include <sstream>

namespace lacuna {
namespace {

using namespace detail;

/// Names come from a file, and must not steer a terminal.
std::string printable(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return name;
}

std::string extents(const Index3& index, int axes) {
  return (axes == 3 ? std::to_string(index[0]) + "x" : "") + std::to_string(index[1]) + "x" +
         std::to_string(index[2]);
}

std::string describe(const ConvParameters& conv, int axes) {
  const Geometry& geometry = conv.geometry;
  const bool is_submanifold = geometry.support() == Support::submanifold;
  std::string text = geometry.is_transposed() ? "transposed " : "regular ";
  if (is_submanifold) text = "submanifold ";
  if (conv.partner) text = "inverse ";
  text += extents(geometry.kernel(), axes) + ", " +
          std::to_string(conv.group_inputs() * conv.groups) + " -> " +
          std::to_string(conv.out_channels);
  if (geometry.stride() != 1) text += ", stride " + extents(geometry.stride(), axes);
  if (!is_submanifold && geometry.padding() != 0) {
    text += ", padding " + extents(geometry.padding(), axes);
  }
  if (geometry.dilation() != 1) text += ", dilation " + extents(geometry.dilation(), axes);
  if (conv.groups != 1) text += ", " + std::to_string(conv.groups) + " groups";
  return text;
}

std::string details(const Node& node, int axes) {
  constexpr std::array<const char*, 4> activations = {"", ", ReLU", ", LeakyReLU", ", Sigmoid"};
  std::string text;
  if (node.convolution) {
    text = describe(*node.convolution, axes) +
           activations.at(static_cast<std::size_t>(node.activation.kind));
  }
  if (node.dense_extents) text = extents(*node.dense_extents, axes);
  if (!node.dims.empty()) text = detail::describe(node.dims);
  if (node.int8_range(0) > 0) text += text.empty() ? "int8" : ", int8";
  return text.empty() ? text : ": " + text;
}

}  // namespace

int Model::axes() const { return graph_->axes; }

const std::vector<ModelInput>& Model::inputs() const { return graph_->inputs; }

std::vector<std::string> Model::output_names() const {
  std::vector<std::string> names;
  for (const int output : graph_->outputs) names.push_back(graph_->values[output].name);
  return names;
}

std::int64_t Model::parameter_count() const {
  std::size_t count = 0;
  for (const Node& node : graph_->nodes) {
    if (node.convolution) count += node.convolution->weights.size() + node.convolution->bias.size();
  }
  return static_cast<std::int64_t>(count);
}

bool Model::has_ranges() const {
  return std::any_of(graph_->nodes.begin(), graph_->nodes.end(),
                     [](const Node& node) { return node.is_int8 && node.int8_range(0) > 0; });
}

std::string Model::summary() const {
  constexpr std::array<const char*, 4> types = {"float16", "float32", "int8", "float64"};
  const Graph& graph = *graph_;
  const auto name = [&](int value) { return printable(graph.values[value].name); };
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << graph.axes << "D model of " << graph.nodes.size() << " nodes and " << parameter_count()
       << " parameters in " << types.at(static_cast<std::size_t>(graph.weight_type)) << ", "
       << (has_ranges() ? "with" : "without") << " int8 ranges\n";
  if (graph.takes_segmentation_features) text << "takes the voxel features of lacuna train\n";
  for (const ModelInput& input : graph.inputs) {
    text << "input " << printable(input.name);
    if (input.channels != 0) text << ", " << input.channels << " channels";
    if (input.grid) text << ", grid " << extents(*input.grid, graph.axes);
    text << '\n';
  }
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    text << "  " << name(graph.value_of(i)) << " = " << name_of(node.op);
    for (const int& input : node.inputs) {
      text << (&input == node.inputs.data() ? "(" : ", ") << name(input);
    }
    text << ")" << details(node, graph.axes) << '\n';
  }
  for (const int output : graph.outputs) {
    text << "output " << name(output)
         << (graph.values[output].set == Graph::dense ? ", dense\n" : ", sparse\n");
  }
  return text.str();
}

}  // namespace lacuna
