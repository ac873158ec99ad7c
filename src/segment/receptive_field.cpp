#include "segment/receptive_field.hpp"

#include "ops/convolve_op.hpp"
#include "ops/set_ops.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace lacuna::segment {
namespace {

using detail::Graph;
using detail::Node;

/// Of a node whose first input is read through a window.
const Geometry* geometry_of(const Node& node) {
  if (const auto* const op = node.op.as<detail::ConvolveOp>()) return &op->geometry;
  if (const auto* const op = node.op.as<detail::OutputCoordsOp>()) return &op->geometry;
  return nullptr;
}

bool works_row_by_row(const Node& node) {
  static const std::set<std::string_view> names = {
      "Activate", "ActivatedSum", "ChannelRange", "Combine",       "CombineNumber", "Convert",
      "Detach",   "Elementary",   "Scale",        "StackChannels", "Softmax",       "SumChannels"};
  return names.count(node.op.about().name) != 0;
}

}  // namespace

std::optional<ReceptiveField> ReceptiveField::of(const Graph& graph) {
  if (graph.input_count() != 1 || graph.outputs.size() != 1) return {};
  ReceptiveField field;
  for (int axis = 0; axis < 3; ++axis) {
    if (!field.find_strides(graph, axis)) return {};
    field.find_spans(graph, axis);
  }
  return field;
}

bool ReceptiveField::find_strides(const Graph& graph, int axis) {
  constexpr std::int64_t coarsest_stride = 1 << 16;
  const std::vector<bool> is_constant = graph.find_constants();
  std::vector<Span>& spans = spans_[axis];
  spans.resize(graph.nodes.size());
  for (int value = 1; value < graph.size(); ++value) {
    if (is_constant[value]) continue;
    const Node& node = graph.nodes[value];
    const Geometry* const geometry = geometry_of(node);
    if (graph.forms[value].set.is_list || (geometry == nullptr && !works_row_by_row(node)))
      return false;
    std::int64_t& stride = spans[value].stride;
    stride = spans[geometry != nullptr ? node.inputs[0] : graph.forms[value].set.node].stride;
    if (geometry == nullptr) continue;
    const std::int64_t step = geometry->stride()[axis];
    if (geometry->is_transposed() && stride % step != 0) return false;
    stride = geometry->is_transposed() ? stride / step : stride * step;
    alignment_[axis] = std::lcm(alignment_[axis], stride);
    if (alignment_[axis] > coarsest_stride) return false;
  }
  return graph.forms[graph.outputs[0]].set.node == 0;
}

/// From the output back to the input. Since the core is aligned, no rounding has to be allowed for.
void ReceptiveField::find_spans(const Graph& graph, int axis) {
  std::vector<Span>& spans = spans_[axis];
  const auto need = [&spans](int value, std::int64_t first, std::int64_t last) {
    spans[value].first = std::min(spans[value].first, first);
    spans[value].last = std::max(spans[value].last, last);
  };
  need(graph.outputs[0], 0, alignment_[axis] - 1);
  for (int value = graph.size() - 1; value > 0; --value) {
    const auto [stride, first, last] = spans[value];
    if (first > last) continue;
    const Node& node = graph.nodes[value];
    for (const int input : node.inputs) {
      if (input != Node::absent && spans[input].stride == stride) need(input, first, last);
    }
    const Geometry* const geometry = geometry_of(node);
    if (geometry == nullptr) continue;
    const std::int64_t step = geometry->stride()[axis];
    const std::int64_t padding = geometry->padding()[axis];
    const std::int64_t window =
        std::int64_t{geometry->kernel()[axis] - 1} * geometry->dilation()[axis];
    if (geometry->is_transposed()) {
      need(node.inputs[0], floor_divide(first + padding - window + step - 1, step),
           floor_divide(last + padding, step));
    } else {
      need(node.inputs[0], first * step - padding, last * step - padding + window);
      // Support::floor makes a cell for any input in it, even one that the window misses.
      need(node.inputs[0], first * step, last * step + step - 1);
    }
  }
}

Reach ReceptiveField::reach() const {
  Reach reach;
  for (int axis = 0; axis < 3; ++axis) {
    const Span& input = spans_[axis][0];
    reach[axis] = {alignment_[axis], std::max<std::int64_t>(-input.first, 0),
                   std::max<std::int64_t>(input.last + 1 - alignment_[axis], 0)};
  }
  return reach;
}

Box ReceptiveField::needed(int value, const Box& core) const {
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    const auto [stride, first, last] = spans_[axis][value];
    box.low[axis] = core.low[axis] / stride + first;
    box.high[axis] = (core.high[axis] - alignment_[axis]) / stride + last + 1;
  }
  return box;
}

}  // namespace lacuna::segment
