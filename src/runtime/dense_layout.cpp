#include "runtime/dense_layout.hpp"

#include "graph/graph.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

using Shape = std::vector<std::int64_t>;

template <class... Parts>
[[noreturn]] void refuse(const Node& node, const Parts&... parts) {
  fail("Model", node.label(), " ", parts...);
}

const Shape& dims_of(const Node& node) { return node.op.as<RearrangeDenseOp>()->dims; }

Shape reshaped(const Node& node, const Shape& shape, const DenseLayout& layout) {
  Shape dims = dims_of(node);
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
  if (dims_of(node).size() != shape.size()) {
    refuse(node, "has the dims ", describe(dims_of(node)), " for the shape ", describe(shape));
  }
  Shape result(shape.size());
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= result[axis]) {
    result[axis] = shape[dims_of(node)[axis]];
    strides[dims_of(node)[axis]] = stride;
  }
  return {result, strides};
}

DenseForm scattered(const Node& node, int axes, std::int32_t batch_size, std::int32_t channels,
                    const Domain& domain) {
  if (domain.axes() != 3) refuse(node, "needs a grid of three axes");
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

DenseForm dense_form(const Graph& graph, int value, int axes, std::int32_t batch_size,
                     const Domain& domain) {
  const auto channels = static_cast<std::int32_t>(graph.forms[value].channels);
  std::vector<const Node*> chain;
  for (; graph.forms[value].kind == ValueKind::dense; value = graph.nodes[value].inputs.front()) {
    chain.push_back(&graph.nodes[value]);
  }
  std::reverse(chain.begin(), chain.end());
  DenseForm form = scattered(*chain.front(), axes, batch_size, channels, domain);
  DenseLayout& layout = form.layout;
  for (std::size_t i = 1; i < chain.size(); ++i) {
    const Node& node = *chain[i];
    if (!node.op.as<RearrangeDenseOp>()->is_transpose) {
      form.shape = reshaped(node, form.shape, layout);
      continue;
    }
    auto [shape, strides] = transposed(node, form.shape);
    if (i == 1) {  // only the strides change
      if (axes == 2) strides.insert(strides.begin() + 2, 0);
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
