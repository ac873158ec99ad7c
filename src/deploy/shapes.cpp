#include "deploy/shapes.hpp"

#include "coords/describe.hpp"
#include "core/fail.hpp"
#include "ops/limits.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

using Shape = std::vector<std::int64_t>;

template <class... Parts>
[[noreturn]] void refuse(const Node& node, const Parts&... parts) {
  fail("Model", node.label(), " ", parts...);
}

std::int64_t output_channels(const Node& node, const std::vector<std::int32_t>& channels) {
  const std::int32_t first = channels[node.inputs.front()];
  if (const auto& conv = node.convolution) {
    const std::int64_t wanted = std::int64_t{conv->group_inputs()} * conv->groups;
    if (first != 0 && first != wanted) {
      refuse(node, "has weights for ", wanted, " input channels, but its input has ", first);
    }
    return conv->out_channels;
  }
  if (node.op == Node::Op::add) {
    const std::int32_t second = channels[node.inputs.back()];
    if (first != 0 && second != 0 && first != second) {
      refuse(node, "has inputs of ", first, " and ", second, " channels, expected equal counts");
    }
    return std::max(first, second);
  }
  std::int64_t sum = 0;
  for (const int input : node.inputs) {
    if (channels[input] == 0) return 0;
    sum += channels[input];
  }
  return sum;
}

Domain domain_after(const Node& node, const Geometry& geometry, const Domain& input) {
  try {
    return geometry.output_domain(input);
  } catch (const InvalidArgument& error) {
    refuse(node, "does not fit its grid: ", error.what());
  }
}

void check_domains(const Graph& graph, std::size_t index, const std::vector<Domain>& domains) {
  const Node& node = graph.nodes[index];
  if (node.op > Node::Op::scatter_dense) return;
  const auto domain_of = [&](int value) { return domains[graph.values[value].set]; };
  const Domain first = domain_of(node.inputs.front());
  for (const int input : node.inputs) {
    if (domain_of(input) == first) continue;
    refuse(node, "has inputs on the grids ", describe(first), " and ", describe(domain_of(input)),
           ", expected one grid");
  }
  if (node.dense_extents && *node.dense_extents != first.extents()) {
    refuse(node, "expects the grid ", describe(*node.dense_extents),
           ", but the input's has become ", describe(first.extents()),
           " here; check the grid size");
  }
  if (node.convolution && node.convolution->partner &&
      first != domain_after(node, node.convolution->geometry.inverse(),
                            domain_of(graph.value_of(index)))) {
    refuse(node, "has an input on the grid ", describe(first),
           ", expected the output grid of the convolution that its rulebook names");
  }
}

Shape reshaped(const Node& node, const Shape& shape, const DenseLayout& layout) {
  Shape dims = node.dims;
  // Models are exported for one sample.
  if (dims.front() == 1 && shape.front() == layout.batch_size) dims.front() = layout.batch_size;
  std::int64_t rest = layout.size;
  for (const std::int64_t extent : dims) {
    if (extent != -1) rest = rest % extent == 0 ? rest / extent : 0;
  }
  const auto open = std::find(dims.begin(), dims.end(), -1);
  if (rest == 0 || (open == dims.end() && rest != 1)) {
    refuse(node, "cannot reshape ", describe(shape), " to ", describe(dims),
           "; check the grid size");
  }
  if (open != dims.end()) *open = rest;
  return dims;
}

/// The shape after a transpose, and in it the stride of each axis from before.
std::pair<Shape, Shape> transposed(const Node& node, const Shape& shape) {
  if (node.dims.size() != shape.size()) {
    refuse(node, "has the dims ", describe(node.dims), " for the shape ", describe(shape));
  }
  Shape result(shape.size());
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= result[axis]) {
    result[axis] = shape[node.dims[axis]];
    strides[node.dims[axis]] = stride;
  }
  return {result, strides};
}

DenseForm scattered(const Node& node, int axes, std::int32_t batch_size, std::int32_t channels,
                    const Domain& domain) {
  DenseForm form;
  DenseLayout& layout = form.layout;
  layout.batch_size = batch_size;
  layout.extents = domain.extents();
  const Index3 e = layout.extents;
  form.shape = {batch_size, channels, e[0], e[1], e[2]};
  for (int axis = 0; axis < 3; ++axis) {
    if (domain[axis].boundary == Boundary::unbounded) refuse(node, "needs a bounded grid");
  }
  if (1.0 * batch_size * channels * e[0] * e[1] * e[2] > 0x1p52) {
    fail<OutOfMemory>("Model", node.label(), " would need memory for ", describe(form.shape));
  }
  layout.size = 1;
  for (int axis = 4; axis >= 0; layout.size *= form.shape[axis--]) {
    layout.strides[axis] = layout.size;
  }
  if (axes == 2 && e[0] != 1) refuse(node, "is 2D, and needs a grid whose first extent is 1");
  if (axes == 2) form.shape.erase(form.shape.begin() + 2);
  return form;
}

}  // namespace

std::string describe(const std::vector<std::int64_t>& shape) {
  std::string text;
  for (const std::int64_t extent : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

void infer_input_channels(Graph& graph) {
  // For each value, the inputs that must be as wide as it is.
  std::vector<std::vector<int>> alike(graph.values.size());
  for (int input = 0; input < graph.value_of(0); ++input) alike[input] = {input};
  std::vector<std::int32_t> widths(graph.values.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const int output = graph.value_of(i);
    if (!node.convolution && node.op != Node::Op::add && node.op != Node::Op::relu) continue;
    std::vector<int> open;
    std::int32_t width = 0;
    for (const int input : node.inputs) {
      open.insert(open.end(), alike[input].begin(), alike[input].end());
      width = std::max(width, widths[input]);
    }
    if (const auto& conv = node.convolution) width = conv->group_inputs() * conv->groups;
    for (const int input : open) {
      if (graph.inputs[input].channels == 0) graph.inputs[input].channels = width;
    }
    widths[output] = node.convolution ? node.convolution->out_channels : width;
    std::sort(open.begin(), open.end());
    if (width == 0) alike[output] = {open.begin(), std::unique(open.begin(), open.end())};
  }
}

std::vector<std::int32_t> value_channels(const Graph& graph,
                                         const std::vector<std::int32_t>& given) {
  std::vector<std::int32_t> channels = given;
  if (given.empty()) {
    for (const ModelInput& input : graph.inputs) channels.push_back(input.channels);
  }
  if (channels.size() != graph.inputs.size()) {
    fail("Model", "got ", channels.size(), " inputs, expected ", graph.inputs.size());
  }
  for (const Node& node : graph.nodes) {
    const std::int64_t count = output_channels(node, channels);
    if (count > max_channels)
      refuse(node, "has ", count, " channels, expected at most ", max_channels);
    channels.push_back(static_cast<std::int32_t>(count));
  }
  return channels;
}

std::vector<Domain> set_domains(const Graph& graph, std::vector<Domain> domains) {
  if (domains.size() != graph.inputs.size()) {
    fail("Model", "got ", domains.size(), " grids, expected one for each of ", graph.inputs.size(),
         " inputs");
  }
  for (const Graph::SetRule& rule : graph.set_rules) {
    domains.push_back(domain_after(graph.nodes[rule.node], rule.geometry, domains[rule.source]));
  }
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) check_domains(graph, i, domains);
  return domains;
}

std::vector<Domain> exported_grids(const Graph& graph) {
  std::vector<Domain> grids;
  for (const ModelInput& input : graph.inputs) {
    if (!input.grid) return {};
    grids.push_back(Domain::bounded(*input.grid));
  }
  return grids;
}

std::vector<const Node*> dense_chain(const Graph& graph, int value) {
  std::vector<const Node*> chain;
  for (; graph.values[value].set == Graph::dense; value = chain.back()->inputs.front()) {
    chain.push_back(graph.maker_of(value));
  }
  return {chain.rbegin(), chain.rend()};
}

DenseForm dense_form(const Graph& graph, int value, std::int32_t batch_size, std::int32_t channels,
                     const Domain& domain) {
  const std::vector<const Node*> chain = dense_chain(graph, value);
  DenseForm form = scattered(*chain.front(), graph.axes, batch_size, channels, domain);
  DenseLayout& layout = form.layout;
  for (std::size_t i = 1; i < chain.size(); ++i) {
    const Node& node = *chain[i];
    if (node.op == Node::Op::reshape) {
      form.shape = reshaped(node, form.shape, layout);
      continue;
    }
    auto [shape, strides] = transposed(node, form.shape);
    if (i == 1) {  // only the strides change
      if (graph.axes == 2) strides.insert(strides.begin() + 2, 0);
      std::copy(strides.begin(), strides.end(), layout.strides);
    } else if (layout.shuffle_count == DenseLayout::most_shuffles) {
      refuse(node, "follows too many others; ", +DenseLayout::most_shuffles,
             " transposes always work");
    } else {
      DenseLayout::Shuffle& shuffle = layout.shuffles[layout.shuffle_count++];
      shuffle.rank = static_cast<int>(shape.size());
      std::copy(form.shape.begin(), form.shape.end(), shuffle.extents);
      std::copy(strides.begin(), strides.end(), shuffle.strides);
    }
    form.shape = shape;
  }
  return form;
}

}  // namespace lacuna::detail
