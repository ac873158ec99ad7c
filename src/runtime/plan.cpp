#include "runtime/plan.hpp"

#include "coords/proposal_sieve.hpp"
#include "graph/fuse.hpp"
#include "graph/markers.hpp"
#include "graph/replay.hpp"
#include "ops/convolve_op.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/limits.hpp"
#include "ops/set_ops.hpp"
#include "runtime/quantize.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// Whether deriving a set could take several passes, with a wait between them.
bool reaches_far(const Geometry& geometry) {
  std::int64_t cells = 1;
  std::int64_t longest_line = 1;
  for (int axis = 0; axis < geometry.axes(); ++axis) {
    const std::int64_t taps = geometry.kernel_4d()[axis];
    const bool skips_taps = !geometry.is_transposed() && geometry.dilation_4d()[axis] == 1;
    cells *= skips_taps ? ceil_divide(taps, std::int64_t{geometry.stride_4d()[axis]}) : taps;
    if (axis < 3) longest_line = std::max(longest_line, taps);
  }
  return cells > std::max<std::int64_t>(most_proposals_at_once, longest_line);
}

Geometry along_axis(const Geometry& geometry, int axis) {
  const auto only = [axis](const Index3& all, Index3 neutral) {
    neutral[axis] = all[axis];
    return neutral;
  };
  const Index3 kernel = only(geometry.kernel(), 1);
  const Index3 stride = only(geometry.stride(), 1);
  const Index3 padding = only(geometry.padding(), 0);
  const Index3 dilation = only(geometry.dilation(), 1);
  return geometry.is_transposed()
             ? Geometry::transposed(kernel, stride, padding, only(geometry.output_padding(), 0),
                                    dilation)
             : Geometry::strided(kernel, stride, padding, dilation);
}

bool changes_nothing(const Graph& graph, const Node& node) {
  if (const auto* const convert = node.op.as<ConvertOp>()) {
    return convert->scalar == graph.forms[node.inputs.front()].scalar;
  }
  const auto* const activate = node.op.as<ActivateOp>();
  return node.op.as<DetachOp>() != nullptr ||
         (activate != nullptr && activate->activation.kind == Activation::Kind::none);
}

/// Drops what inference has no use for, and derives a wide kernel's set one axis at a time, so that
/// each step has a capacity of its own. Every output gets the type of the features.
Graph simplified(const Graph& graph, bool uses_int8) {
  Rewriter rewriter(graph);
  Graph& made = rewriter.graph();
  const auto as_features = [&](int value) {
    const Form& form = made.forms[value];
    if (form.kind != ValueKind::tensor || form.scalar == made.scalar) return value;
    return made.add({ConvertOp{made.scalar}, {value}, made.nodes[value].name});
  };
  for (int value = 0; value < graph.size(); ++value) {
    Node node = rewriter.translated(value);
    keep_used_ranges(made, node, uses_int8);
    const auto* const derive = graph.nodes[value].op.as<OutputCoordsOp>();
    if (changes_nothing(made, node)) {
      rewriter.replace(value, node.inputs.front());
    } else if (derive != nullptr && derive->geometry.axes() == 3 &&
               derive->geometry.support() == Support::reached && reaches_far(derive->geometry)) {
      for (int axis = 0; axis < 3; ++axis) {
        node.op = OutputCoordsOp{along_axis(derive->geometry, axis)};
        node.inputs = {made.add(node)};
      }
      rewriter.replace(value, node.inputs.front());
    } else {
      if (node.op.as<ScatterDenseOp>() != nullptr) node.inputs = {as_features(node.inputs.front())};
      rewriter.replace(value, std::move(node));
    }
  }
  for (const int output : graph.outputs) rewriter.replace(output, as_features(rewriter[output]));
  return without_dead_nodes(rewriter.finish());
}

bool waits(const Graph& graph, int value) {
  const Node& node = graph.nodes[value];
  // Lists are shared between threads, and take no capacity.
  const auto reads_list = [&] {
    return std::any_of(node.inputs.begin(), node.inputs.end(),
                       [&](int input) { return graph.forms[input].set.is_list; });
  };
  if (node.op.as<AlignOp>() != nullptr) return reads_list();
  if (node.op.as<ConvolveOp>() != nullptr) {
    return graph.forms[node.inputs.front()].set.is_list != graph.forms[value].set.is_list;
  }
  if (const auto* const derive = node.op.as<OutputCoordsOp>()) {
    return reads_list() ||
           (derive->geometry.support() != Support::floor && reaches_far(derive->geometry));
  }
  if (const auto* const window = node.op.as<WindowCoordsOp>()) {
    return reads_list() || reaches_far(window->geometry.inverse());
  }
  const auto* const input = node.op.as<InputOp>();
  return node.op.about().has(OpInfo::waits) || (input != nullptr && input->is_list);
}

}  // namespace

Plan make_plan(const Graph& graph, const PlanSettings& settings) {
  const bool uses_int8 = settings.quantization == Quantization::int8;
  if (uses_int8 && settings.scalar != ScalarType::f16) {
    fail("Engine", "Quantization::int8 needs features of half");
  }
  Graph fitted =
      with_inputs(with_scalar_type(graph, settings.scalar), settings.channels, settings.grids);
  for (int input = 0; input < fitted.input_count(); ++input) {
    if (fitted.forms[input].channels != 0) continue;
    fail("Engine", "the model does not say how many channels its input '", fitted.value_name(input),
         "' has; give them in the options");
  }
  fitted = simplified(fitted, uses_int8);
  QuantizedGraph quantized = quantize(settings.fuses ? fuse(fitted, Fusion::for_running) : fitted);

  Plan plan;
  plan.graph = std::move(quantized.graph);
  for (int value = 0; value < plan.graph.size(); ++value) {
    const Form& form = plan.graph.forms[value];
    if (form.kind == ValueKind::tensor && form.channels == 0) {
      fail("Engine", plan.graph.nodes[value].label(), " has no fixed number of channels");
    }
    const float step = quantized.steps[value];
    plan.storage.push_back({form.set.node, static_cast<std::int32_t>(form.channels),
                            step != 0 ? ScalarType::i8 : form.scalar, step != 0 ? step : 1});
    plan.waits = plan.waits || waits(plan.graph, value);
  }
  // The tensor behind a dense output is scattered only at the end of a frame.
  Graph kept = plan.graph;
  for (int& output : kept.outputs) {
    const int dense = output;
    while (kept.forms[output].kind == ValueKind::dense) output = kept.nodes[output].inputs.front();
    plan.outputs.push_back({output, dense != output ? std::optional(dense) : std::nullopt});
  }
  plan.expiring = find_lifetimes(kept);
  return plan;
}

}  // namespace lacuna::detail
