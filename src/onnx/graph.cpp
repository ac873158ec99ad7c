#include "onnx/graph.hpp"

#include <utility>

namespace lacuna::detail {

void fuse_into_convolutions(Graph& graph) {
  std::vector<int> readers(graph.value_count, 0);
  for (const Graph::Output& output : graph.outputs) ++readers[output.value];
  for (const Node& node : graph.nodes) {
    for (const int input : node.inputs) ++readers[input];
    if (node.convolution && node.convolution->target) ++readers[*node.convolution->target];
  }

  std::vector<Node> fused;
  for (Node& node : graph.nodes) {
    Node* const last = fused.empty() ? nullptr : &fused.back();
    const bool is_open =
        last != nullptr && last->op == Node::Op::convolution &&
        last->activation.kind == Activation::Kind::none && readers[last->output] == 1 &&
        (node.inputs.front() == last->output || node.inputs.back() == last->output);
    if (is_open && node.op == Node::Op::add && last->inputs.size() == 1) {
      last->inputs.push_back(node.inputs[node.inputs[0] == last->output ? 1 : 0]);
    } else if (is_open && node.op == Node::Op::activation) {
      last->activation = node.activation;
    } else {
      fused.push_back(std::move(node));
      continue;
    }
    last->output = node.output;
    last->label += " with " + node.label;
  }
  graph.nodes = std::move(fused);
}

}  // namespace lacuna::detail
