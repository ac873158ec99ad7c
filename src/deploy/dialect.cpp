#include "deploy/dialect.hpp"

#include "graph/markers.hpp"
#include "ops/convolve_op.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/set_ops.hpp"
#include "runtime/layer_weights.hpp"

#include <algorithm>
#include <numeric>

namespace lacuna::detail {
namespace {

/// One that serves `owner`, and takes the blame in its name.
Node helper_of(const Node& owner, Op op, std::vector<int> inputs) {
  Node helper{std::move(op), std::move(inputs), owner.name};
  helper.type_name = owner.type_name;
  return helper;
}

/// Whether the attributes of a convolution that is not inverse give back this very geometry.
bool is_plain(const Geometry& g) {
  return g.axes() == 3 &&
         g == (g.is_transposed() ? Geometry::transposed(g.kernel(), g.stride(), g.padding(),
                                                        g.output_padding(), g.dilation())
                                 : Geometry::strided(g.kernel(), g.stride(), g.padding(),
                                                     g.dilation(), g.support()));
}

}  // namespace

int add_convolution(Graph& graph, Node node, DialectConvolution convolution) {
  const auto add_constant = [&](std::vector<double> values, std::int32_t channels) {
    if (values.empty()) return +Node::absent;
    const auto rows = static_cast<std::int32_t>(values.size() / channels);
    return graph.add(helper_of(
        node, ConstantOp{rows, channels, sum_type_of(graph.scalar), std::move(values), {}, true},
        {}));
  };
  const int x = node.inputs.front();
  const int target = convolution.partner
                         ? graph.nodes[*convolution.partner].inputs.front()
                         : graph.add(helper_of(node, OutputCoordsOp{convolution.geometry}, {x}));
  const std::int32_t group_inputs = convolution.group_inputs();
  const int weights = add_constant(std::move(convolution.weights), group_inputs);
  const int bias = add_constant(std::move(convolution.bias), convolution.out_channels);
  node.op = ConvolveOp{convolution.geometry,
                       {convolution.groups},
                       convolution.activation,
                       convolution.partner.has_value()};
  node.inputs = {x, weights, target, bias, Node::absent};
  return graph.add(std::move(node));
}

int add_row_node(Graph& graph, Node node) {
  const int first = node.inputs.front();
  for (int& input : node.inputs) {
    if (graph.forms[input].set.node == graph.forms[first].set.node) continue;
    input = graph.add(helper_of(node, AlignOp(), {input, first}));
  }
  if (node.type_name == add_type) {
    // The graph's own sum would broadcast a single channel.
    node.op = CombineOp{Binary::add, true};
  } else if (node.type_name == relu_type) {
    node.op = ActivateOp{Activation::relu()};
  } else {
    node.op = StackChannelsOp();
  }
  return graph.add(std::move(node));
}

Graph with_inferred_channels(const Graph& graph) {
  // Values that must be equally wide form a group, which its earliest member stands for.
  std::vector<int> leaders(graph.nodes.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](int value) {
    while (leaders[value] != value) value = leaders[value] = leaders[leaders[value]];
    return value;
  };
  std::vector<std::pair<int, std::int64_t>> widths;
  for (int value = 0; value < graph.size(); ++value) {
    const Node& node = graph.nodes[value];
    if (const auto* const convolve = node.op.as<ConvolveOp>()) {
      widths.emplace_back(
          node.inputs.front(),
          graph.forms[node.inputs[ConvolveOp::weights_input]].channels * convolve->settings.groups);
    } else if (node.op.as<CombineOp>() != nullptr || node.op.as<ActivateOp>() != nullptr ||
               node.op.as<AlignOp>() != nullptr) {
      for (std::size_t i = 0; i < node.inputs.size() && !graph.reads_set(value, i); ++i) {
        const int a = leader_of(node.inputs[i]);
        const int b = leader_of(value);
        leaders[std::max(a, b)] = std::min(a, b);
      }
    }
    if (graph.forms[value].channels != 0) widths.emplace_back(value, graph.forms[value].channels);
  }
  std::vector<std::int32_t> found(graph.nodes.size());
  for (auto width = widths.rbegin(); width != widths.rend(); ++width) {
    found[leader_of(width->first)] = static_cast<std::int32_t>(width->second);
  }
  std::vector<std::int32_t> channels(graph.input_count());
  for (int input = 0; input < graph.input_count(); ++input) {
    const auto own = static_cast<std::int32_t>(graph.forms[input].channels);
    channels[input] = own != 0 ? own : found[leader_of(input)];
  }
  return with_inputs(graph, channels, {});
}

DialectView::DialectView(const Graph& graph)
    : graph_(graph),
      types_(graph.nodes.size()),
      partners_(graph.nodes.size()),
      is_implied_(graph.nodes.size()) {
  for (int node = 0; node < graph.size(); ++node) types_[node] = find_type(node);
  std::vector<bool> is_named(graph.nodes.size());
  for (const int output : graph.outputs) is_named[output] = true;
  for (int node = graph.size(); node-- > graph.input_count();) {
    is_implied_[node] = !is_named[node] && types_[node] == nullptr &&
                        (graph.forms[node].kind == ValueKind::set ||
                         graph.nodes[node].op.as<ConstantOp>() != nullptr ||
                         graph.nodes[node].op.as<AlignOp>() != nullptr);
    if (is_implied_[node]) continue;
    for (const int input : inputs_of(node)) {
      if (input != Node::absent) is_named[input] = true;
    }
  }
}

int DialectView::unaligned(int value) const {
  const Node& node = graph_.nodes[value];
  return node.op.as<AlignOp>() != nullptr ? node.inputs.front() : value;
}

bool DialectView::has_own_target(int node) {
  const ConvolveOp& own = *graph_.nodes[node].op.as<ConvolveOp>();
  const Geometry& geometry = own.geometry;
  const auto source_of = [&](int convolution) {
    return graph_.forms[graph_.nodes[convolution].inputs.front()].set.node;
  };
  const int source = source_of(node);
  const int target = graph_.forms[node].set.node;
  if (source == target && geometry.is_pointwise()) return true;
  if (geometry.support() == Support::submanifold) {
    return source == target && !geometry.is_transposed();
  }
  for (const int earlier : strided_) {
    if (source_of(earlier) == target &&
        (own.is_inverse || graph_.forms[earlier].set.node == source) &&
        graph_.nodes[earlier].op.as<ConvolveOp>()->geometry.inverse() == geometry) {
      partners_[node] = earlier;
      return true;
    }
  }
  const auto* const derived = graph_.nodes[target].op.as<OutputCoordsOp>();
  if (derived == nullptr || derived->geometry != geometry || !is_plain(geometry) ||
      graph_.nodes[target].inputs.front() != source) {
    return false;
  }
  strided_.push_back(node);
  return true;
}

const char* DialectView::find_type(int node) {
  const Op& op = graph_.nodes[node].op;
  const std::vector<int>& inputs = graph_.nodes[node].inputs;
  if (const auto* const convolve = op.as<ConvolveOp>()) {
    const bool fits = convolve->geometry.axes() == 3 && !convolve->geometry.has_tap_set() &&
                      has_own_kernel(graph_, node) &&
                      inputs[ConvolveOp::residual_input] == Node::absent;
    return fits && has_own_target(node) ? convolution_type : nullptr;
  }
  if (op.as<ScatterDenseOp>() != nullptr) return scatter_type;
  if (const auto* const rearrange = op.as<RearrangeDenseOp>()) {
    return rearrange->is_transpose ? transpose_type : reshape_type;
  }
  if (const auto* const activate = op.as<ActivateOp>()) {
    return activate->activation.kind == Activation::Kind::relu ? relu_type : nullptr;
  }
  const auto* const combine = op.as<CombineOp>();
  const bool is_sum = combine != nullptr && combine->operation == Binary::add;
  if (!is_sum && op.as<StackChannelsOp>() == nullptr) return nullptr;
  const Form& first = graph_.forms[inputs.front()];
  const auto lines_up = [&](int input) {
    const Form& form = graph_.forms[input];
    return form.set.node == first.set.node && (!is_sum || form.channels == first.channels);
  };
  if (unaligned(inputs.front()) != inputs.front()) return nullptr;
  if (!std::all_of(inputs.begin(), inputs.end(), lines_up)) return nullptr;
  return is_sum ? add_type : concat_type;
}

std::vector<int> DialectView::inputs_of(int node) const {
  std::vector<int> inputs = graph_.nodes[node].inputs;
  if (types_[node] == nullptr) return inputs;
  if (graph_.nodes[node].op.as<ConvolveOp>() != nullptr) inputs.resize(1);
  for (std::size_t i = 1; i < inputs.size(); ++i) inputs[i] = unaligned(inputs[i]);
  return inputs;
}

DialectConvolution DialectView::convolution(int node) const {
  const ConvolveOp& op = *graph_.nodes[node].op.as<ConvolveOp>();
  const auto values_at = [&](ConvolveOp::Input input) {
    const int value = graph_.nodes[node].inputs[input];
    return value == Node::absent ? std::vector<double>()
                                 : graph_.nodes[value].op.as<ConstantOp>()->values;
  };
  return {op.geometry.is_pointwise() && !partners_[node] ? Geometry::submanifold(1) : op.geometry,
          op.settings.groups,
          static_cast<std::int32_t>(graph_.forms[node].channels),
          op.activation,
          values_at(ConvolveOp::weights_input),
          values_at(ConvolveOp::bias_input),
          partners_[node]};
}

}  // namespace lacuna::detail
