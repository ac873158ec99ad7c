#include "io/graph_summary.hpp"

#include "coords/describe.hpp"
#include "io/checkpoint_graph.hpp"

namespace lacuna::detail {
namespace {

GraphSummary::Port port_of(const Graph& graph, int value) {
  const Form& form = graph.forms[value];
  if (form.set.node < std::min(value, graph.input_count()))
    return {form.channels, "the rows of input " + std::to_string(form.set.node)};
  if (form.set.is_list) return {form.channels, "a list of rows"};
  return {form.channels, form.set.domain ? "the grid " + describe(*form.set.domain) : "a grid"};
}

void add_layers(const SavedLayer& layer, const std::string& path, GraphSummary& summary) {
  summary.layers.push_back({path, layer.description});
  summary.is_trainable = summary.is_trainable && !layer.has_own_training;
  for (const SavedLayer& child : layer.children)
    add_layers(child, path.empty() ? child.name : path + "." + child.name, summary);
}

}  // namespace

GraphSummary summarize_graph(const Checkpoint& checkpoint) {
  const SavedNetwork network = saved_network(checkpoint);
  const Graph& graph = network.graph;
  GraphSummary summary;
  summary.nodes = graph.size();
  for (int input = 0; input < graph.input_count(); ++input)
    summary.inputs.push_back(port_of(graph, input));
  for (const int output : graph.outputs) summary.outputs.push_back(port_of(graph, output));
  add_layers(network.root, "", summary);
  return summary;
}

}  // namespace lacuna::detail
