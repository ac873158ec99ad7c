#include "graph/graph.hpp"

#include "graph/markers.hpp"

#include <algorithm>

namespace lacuna::detail {

std::string Node::label() const {
  return "node '" + name + "' (" + (type_name.empty() ? op.about().name : type_name) + ")";
}

int Graph::add(Node node) {
  const int value = size();
  if (node.name.empty() && node.op.as<ForeignOp>() == nullptr) {
    node.name = node.op.about().name + std::to_string(value);
  }
  Forms inputs;
  for (const int input : node.inputs)
    inputs.push_back(input == Node::absent ? Form() : forms[input]);
  Form form;
  try {
    form = node.op.infer(inputs);
  } catch (const Misfit& misfit) {
    fail("Model", node.label(), " ", misfit.what());
  }
  if (const std::size_t ranges = node.int8.weight_ranges.size();
      ranges != 0 && static_cast<std::int64_t>(ranges) != form.channels) {
    fail("Model", node.label(), " has ", ranges, " ranges of weights, expected ", form.channels);
  }
  if (const auto* const input = node.op.as<InputOp>()) {
    if (value != input_count() || input->cells_of >= value) {
      fail("Model", node.label(), " is out of order, expected the inputs to come first");
    }
    form.scalar = scalar;
    if (input->cells_of >= 0) form.set = forms[input->cells_of].set;
  }
  if (form.kind == ValueKind::set && form.set.node != SetForm::unnumbered) return form.set.node;
  if (form.set.node == SetForm::unnumbered) form.set.node = value;

  // A set is named by the node that makes it, so that no features are kept alive for its sake.
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (node.op.slot(i).kind == ValueKind::set) node.inputs[i] = inputs[i].set.node;
  }
  const ValueKind kind = node.op.type().result.kind;
  if (kind == ValueKind::set || kind == ValueKind::map) {
    std::string key = node.op.about().name + (' ' + to_text(node.op.attributes()));
    for (const int input : node.inputs) key += ' ' + std::to_string(input);
    if (const auto [entry, is_new] = made_.emplace(key, value); !is_new) return entry->second;
  }
  nodes.push_back(std::move(node));
  forms.push_back(form);
  return value;
}

int Graph::input_count() const {
  const auto is_input = [](const Node& node) { return node.op.as<InputOp>() != nullptr; };
  return static_cast<int>(std::find_if_not(nodes.begin(), nodes.end(), is_input) - nodes.begin());
}

std::string Graph::value_name(int value) const {
  return nodes[value].value_name.empty() ? std::to_string(value) : nodes[value].value_name;
}

bool Graph::reads_set(int node, std::size_t input) const {
  return nodes[node].op.slot(input).kind == ValueKind::set;
}

std::vector<int> Graph::count_readers() const {
  std::vector<int> readers(nodes.size());
  for (const int output : outputs) ++readers[output];
  for (int node = 0; node < size(); ++node) {
    const std::vector<int>& inputs = nodes[node].inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != Node::absent && !reads_set(node, i)) ++readers[inputs[i]];
    }
  }
  return readers;
}

std::vector<bool> Graph::find_constants() const {
  std::vector<bool> is_constant(nodes.size());
  for (int node = input_count(); node < size(); ++node) {
    const std::vector<int>& inputs = nodes[node].inputs;
    is_constant[node] = std::all_of(inputs.begin(), inputs.end(), [&](int input) {
      return input == Node::absent || is_constant[input];
    });
  }
  return is_constant;
}

Node Rewriter::translated(int old_value) const {
  Node node = old_.nodes[old_value];
  for (int& input : node.inputs) input = (*this)[input];
  return node;
}

Graph Rewriter::finish() {
  for (const int output : old_.outputs) graph_.outputs.push_back(values_[output]);
  return std::move(graph_);
}

Graph without_dead_nodes(const Graph& graph) {
  std::vector<bool> is_live(graph.nodes.size());
  std::fill_n(is_live.begin(), graph.input_count(), true);
  for (const int output : graph.outputs) is_live[output] = true;
  for (int node = graph.size(); node-- > 0;) {
    for (const int input : graph.nodes[node].inputs) {
      if (is_live[node] && input != Node::absent) is_live[input] = true;
    }
  }
  Rewriter rewriter(graph);
  for (int node = 0; node < graph.size(); ++node) {
    if (is_live[node]) rewriter.keep(node);
  }
  return rewriter.finish();
}

Graph with_inputs(const Graph& graph, const std::vector<std::int32_t>& channels,
                  const std::vector<Domain>& grids) {
  const auto inputs = static_cast<std::size_t>(graph.input_count());
  if (!channels.empty() && channels.size() != inputs)
    fail("Model", "got ", channels.size(), " inputs, expected ", inputs);
  if (!grids.empty() && grids.size() != inputs) {
    fail("Model", "got ", grids.size(), " grids, expected one for each of ", inputs, " inputs");
  }
  Rewriter rewriter(graph);
  for (int value = 0; value < graph.size(); ++value) {
    Node node = rewriter.translated(value);
    if (const auto* const old = graph.nodes[value].op.as<InputOp>()) {
      InputOp input = *old;
      if (!channels.empty()) input.channels = channels[value];
      input.domain = grids.empty() ? std::nullopt : std::optional(grids[value]);
      if (input.cells_of >= 0 && !grids.empty() && grids[value] != grids[input.cells_of]) {
        fail("Model", "got different grids for inputs ", input.cells_of, " and ", value,
             ", which share their cells");
      }
      node.op = input;
    }
    rewriter.replace(value, std::move(node));
  }
  return rewriter.finish();
}

Graph with_scalar_type(const Graph& graph, ScalarType scalar) {
  const auto translated = [&](ScalarType old) {
    // Where the two types were one, the wider reading loses nothing.
    if (old == sum_type_of(graph.scalar)) return sum_type_of(scalar);
    return old == graph.scalar ? scalar : old;
  };
  Rewriter rewriter(graph);
  rewriter.graph().scalar = scalar;
  for (int value = 0; value < graph.size(); ++value) {
    Node node = rewriter.translated(value);
    if (const auto own = node.op.own_scalar(); own && translated(*own) != *own) {
      node.op = node.op.with_own_scalar(translated(*own));
    }
    rewriter.replace(value, std::move(node));
  }
  return rewriter.finish();
}

}  // namespace lacuna::detail
