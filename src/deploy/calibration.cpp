#include <lacuna/deploy/calibration.hpp>

#include "deploy/model_data.hpp"
#include "graph/markers.hpp"
#include "kernels/quantize.hpp"
#include "ops/convolve_op.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/set_ops.hpp"
#include "runtime/executor.hpp"
#include "runtime/quantize.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna {
namespace {

using namespace detail;

constexpr const char* name = "Calibration";

float largest_magnitude(const Instance& exec, const Held& held, std::int32_t channels,
                        const std::string& source) {
  float largest = 0;
  for (const float value :
       download<DefaultDevice>(exec, reinterpret_cast<const float*>(held.features.data),
                               std::int64_t{held.set().rows(exec)} * channels)) {
    if (!std::isfinite(value)) fail(name, source, " has a value that is not finite");
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool is_sum(const Node& node) {
  const auto* const combine = node.op.as<CombineOp>();
  return combine != nullptr && combine->operation == Binary::add;
}

bool is_relu(const Node& node) {
  const auto* const activate = node.op.as<ActivateOp>();
  return activate != nullptr && activate->activation.kind == Activation::Kind::relu;
}

/// The inputs that a node could read in int8, by their position.
std::vector<std::size_t> int8_inputs(const Graph& graph, int value) {
  const Node& node = graph.nodes[value];
  if (is_sum(node)) return {0, 1};
  if (node.op.as<ConvolveOp>() != nullptr && has_own_kernel(graph, value)) return {0};
  return {};
}

bool suits_int8(const Graph& graph, const std::vector<bool>& is_raw, int value) {
  constexpr int least_group_channels = 8;
  const Node& node = graph.nodes[value];
  // Rows of samples and of parameters are too few to be worth it.
  for (const std::size_t i : int8_inputs(graph, value)) {
    if (is_raw[node.inputs[i]] || graph.forms[node.inputs[i]].set.is_list) return false;
  }
  const auto* const convolve = node.op.as<ConvolveOp>();
  if (convolve == nullptr) return true;
  const std::int64_t inputs = graph.forms[node.inputs[ConvolveOp::weights_input]].channels;
  return inputs * convolve->geometry.taps() <= most_int8_terms &&
         (convolve->settings.groups == 1 || inputs >= least_group_channels);
}

/// A sum or a 1x1x1 layer: a network's shortcuts and its head. They pass a value's rounding on
/// whole, where a larger kernel averages it over many cells, and they are little of the work.
bool is_pointwise(const Node& node) {
  const auto* const convolve = node.op.as<ConvolveOp>();
  return convolve == nullptr ? is_sum(node) : convolve->geometry.taps() == 1;
}

bool has_int8_output(const Graph& graph, const Node& node) {
  if (node.op.as<ScatterDenseOp>() == nullptr || node.int8.range(0) == 0) return false;
  const Node& maker = graph.nodes[node.inputs.front()];
  return (is_relu(maker) ? graph.nodes[maker.inputs.front()] : maker).int8.gives_int8;
}

/// The value whose range was measured: a run in float has no node that only passes a value on.
int measured(const Graph& graph, int value) {
  while (graph.nodes[value].op.as<DetachOp>() != nullptr ||
         graph.nodes[value].op.as<ConvertOp>() != nullptr) {
    value = graph.nodes[value].inputs.front();
  }
  return value;
}

/// With each value named by its number, which the passes would otherwise change.
Graph numbered(Graph graph) {
  for (int value = graph.input_count(); value < graph.size(); ++value) {
    graph.nodes[value].value_name = std::to_string(value);
  }
  return graph;
}

}  // namespace

Calibration::Calibration(const Model& model)
    : model_(model), ranges_(ModelAccess::data(model).graph.nodes.size()) {}

void Calibration::add_frame(const Exec<DefaultDevice>& exec,
                            const std::vector<SparseTensor<float>>& inputs) {
  const Graph& graph = ModelAccess::data(model_).graph;
  if (static_cast<int>(inputs.size()) != graph.input_count()) {
    fail(name, "got ", inputs.size(), " inputs, expected ", graph.input_count());
  }
  ExecutorSettings settings{{ScalarType::f32, Quantization::none, false}};
  std::vector<float> ranges = ranges_;
  FrameValues frame;
  for (int i = 0; i < graph.input_count(); ++i) {
    const SparseTensor<float>& x = inputs[i];
    if (x.coords().communicator().is_distributed())
      fail(name, "got a distributed tensor, expected a whole one");
    if (executor_ && x.channels() != executor_->plan().storage[i].channels) {
      fail(name, "got ", x.channels(), " channels, expected ",
           executor_->plan().storage[i].channels);
    }
    if (const int owner = graph.forms[i].set.node; !same_coords(x, inputs[owner])) {
      fail(name, "got inputs ", owner, " and ", i, " on different sets, expected one shared set");
    }
    settings.channels.push_back(x.channels());
    frame.push_back(held_tensor(x));
    ranges[i] = std::max(ranges[i], largest_magnitude(exec, frame.back(), x.channels(),
                                                      "input '" + graph.value_name(i) + "'"));
  }
  if (!executor_) executor_ = std::make_shared<Executor>(exec, numbered(graph), settings);
  executor_->check_grids(frame);

  const Plan& plan = executor_->plan();
  const auto observe = [&](int value, const FrameValues& values) {
    const Node& node = plan.graph.nodes[value];
    if (node.value_name.empty() || plan.storage[value].type != ScalarType::f32) return;
    float& range = ranges[std::stoi(node.value_name)];
    range = std::max(
        range, largest_magnitude(exec, values[value], plan.storage[value].channels, node.label()));
  };
  static_cast<void>(executor_->run(exec, frame, observe));
  ranges_ = ranges;
  has_seen_rows_ = has_seen_rows_ || inputs.front().rows(exec) > 0;
}

Model Calibration::result() const {
  if (!has_seen_rows_) fail(name, "has had no frame with any rows");
  ModelData model = ModelAccess::data(model_);
  Graph& graph = model.graph;
  const std::vector<bool> is_raw = find_raw_values(graph);
  std::vector<bool> needs_float(graph.nodes.size());
  for (const int output : graph.outputs) needs_float[output] = true;
  for (int value = graph.size(); value-- > 0;) {
    Node& node = graph.nodes[value];
    // Whatever reads a dense int8 output counts on the range that the model states.
    if (has_int8_output(graph, node)) continue;
    const bool feeds_int8 = !needs_float[value];
    const std::vector<std::size_t> inputs = int8_inputs(graph, value);
    Int8Settings& int8 = node.int8;
    int8.input_ranges.clear();
    // The classes of a segmentation hang on small differences between scores.
    const bool stays_in_half = model.preprocessing && is_pointwise(node);
    int8.is_int8 = !inputs.empty() && !stays_in_half && suits_int8(graph, is_raw, value);
    int8.gives_int8 = !inputs.empty() && feeds_int8;
    for (const std::size_t i : inputs) {
      int8.input_ranges.push_back(ranges_[measured(graph, node.inputs[i])]);
      int8.is_int8 = int8.is_int8 && int8.input_ranges.back() > 0;
    }
    if (!inputs.empty() && !is_sum(node)) {
      const Node& weights = graph.nodes[node.inputs[ConvolveOp::weights_input]];
      int8.weight_ranges =
          weight_ranges(node, weights.op.as<ConstantOp>()->values, graph.forms[value].channels);
    }
    if (int8.is_int8 || (is_relu(node) && feeds_int8)) continue;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == Node::absent || graph.reads_set(value, i)) continue;
      needs_float[node.inputs[i]] = true;
    }
  }
  return ModelAccess::model(std::move(model));
}

}  // namespace lacuna
