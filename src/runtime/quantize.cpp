// A result is kept in int8 if its node can write that and all its readers take it, at the widest of
// their ranges. Any other value stays a float, and those of its readers that want int8 get a
// quantised copy.

#include "runtime/quantize.hpp"

#include "graph/markers.hpp"
#include "kernels/quantize.hpp"
#include "ops/convolve_op.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/fused_ops.hpp"
#include "ops/set_ops.hpp"
#include "runtime/layer_weights.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace lacuna::detail {
namespace {

class Quantizer {
 public:
  explicit Quantizer(const Graph& graph)
      : graph_(graph), old_steps_(graph.nodes.size()), rewriter_(graph) {}

  QuantizedGraph run() {
    choose_types();
    for (int value = 0; value < graph_.size(); ++value) {
      Node node = rewriter_.translated(value);
      if (wants_int8_input(value)) {
        node.inputs.front() = as_int8(node, node.inputs.front(), range_of(value, 0));
      }
      rewriter_.replace(value, std::move(node));
      set_step(rewriter_[value], old_steps_[value]);
    }
    return {rewriter_.finish(), std::move(steps_)};
  }

 private:
  [[nodiscard]] bool is_scatter(int node) const {
    return graph_.nodes[node].op.as<ScatterDenseOp>() != nullptr;
  }
  [[nodiscard]] bool is_convolution(int node) const {
    return graph_.nodes[node].op.as<ConvolveOp>() != nullptr;
  }

  /// At which a node takes an input in int8, or 0.
  [[nodiscard]] float range_of(int node, std::size_t input) const {
    const bool has_kernel = is_scatter(node) || has_int8_kernel(graph_, node);
    return has_kernel ? graph_.nodes[node].int8.range(input) : 0;
  }

  void choose_types() {
    std::vector<float> widest(graph_.nodes.size());
    std::vector<bool> needs_float(graph_.nodes.size());
    for (const int output : graph_.outputs) needs_float[output] = true;
    for (int node = 0; node < graph_.size(); ++node) {
      const std::vector<int>& inputs = graph_.nodes[node].inputs;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] == Node::absent || graph_.reads_set(node, i)) continue;
        widest[inputs[i]] = std::max(widest[inputs[i]], range_of(node, i));
        if (range_of(node, i) == 0) needs_float[inputs[i]] = true;
      }
    }
    // Whatever reads a dense output counts on the range that the model states.
    for (int node = 0; node < graph_.size(); ++node) {
      if (!is_scatter(node)) continue;
      const int input = graph_.nodes[node].inputs.front();
      if (range_of(node, 0) != widest[input]) needs_float[input] = true;
    }
    for (int node = 0; node < graph_.size(); ++node) {
      const bool writes_int8 = graph_.nodes[node].int8.gives_int8 &&
                               has_int8_kernel(graph_, node) &&
                               (!is_convolution(node) || range_of(node, 0) > 0);
      if (writes_int8 && !needs_float[node]) old_steps_[node] = widest[node] / int8_steps;
    }
  }

  [[nodiscard]] bool wants_int8_input(int node) const {
    if (range_of(node, 0) == 0) return false;
    const Node& own = graph_.nodes[node];
    if (is_scatter(node)) {
      const int source = own.inputs.front();
      return graph_.nodes[source].int8.gives_int8 && graph_.forms[source].scalar == ScalarType::f16;
    }
    if (!is_convolution(node)) return false;
    const std::int64_t terms = graph_.forms[own.inputs[ConvolveOp::weights_input]].channels *
                               own.op.as<ConvolveOp>()->geometry.taps();
    if (terms > most_int8_terms) {
      fail("Engine", own.label(), " sums ", terms, " products, expected at most ", most_int8_terms,
           " in int8");
    }
    return true;
  }

  void set_step(int value, float step) {
    steps_.resize(rewriter_.graph().nodes.size());
    if (step != 0) steps_[value] = step;
  }

  int as_int8(const Node& reader, int value, float range) {
    if (steps_[value] != 0) return value;
    const auto [entry, is_new] = copies_.emplace(std::pair(value, range), 0);
    if (is_new) {
      Node copy{ActivatedSumOp(), {value, Node::absent}, reader.name};
      copy.fused_names = " (quantise)";
      entry->second = rewriter_.graph().add(std::move(copy));
      set_step(entry->second, range / int8_steps);
    }
    return entry->second;
  }

  const Graph& graph_;
  std::vector<float> old_steps_;
  Rewriter rewriter_;
  std::vector<float> steps_;
  std::map<std::pair<int, float>, int> copies_;
};

}  // namespace

std::vector<bool> find_raw_values(const Graph& graph) {
  std::vector<bool> is_raw(graph.nodes.size());
  std::fill_n(is_raw.begin(), graph.input_count(), true);
  for (int value = graph.input_count(); value < graph.size(); ++value) {
    const Node& node = graph.nodes[value];
    if (node.op.as<ConvolveOp>() != nullptr) continue;
    int tensors = 0;
    int raw = 0;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const int input = node.inputs[i];
      if (input == Node::absent || node.op.slot(i).kind != ValueKind::tensor) continue;
      const bool is_stored = graph.nodes[input].op.as<ConstantOp>() != nullptr;
      tensors += is_stored ? 0 : 1;
      raw += is_raw[input] ? 1 : 0;
    }
    const auto* const combine = node.op.as<CombineOp>();
    const bool is_sum = node.op.as<ActivatedSumOp>() != nullptr ||
                        (combine != nullptr && combine->operation == Binary::add);
    is_raw[value] = raw > 0 && (!is_sum || raw == tensors);
  }
  return is_raw;
}

std::vector<float> weight_ranges(const Node& node, const std::vector<double>& weights,
                                 std::int64_t outputs) {
  if (!node.int8.weight_ranges.empty()) return node.int8.weight_ranges;
  std::vector<float> largest(outputs);
  const std::size_t size = weights.size() / outputs;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    largest[i / size] = std::max(largest[i / size], static_cast<float>(std::abs(weights[i])));
  }
  return largest;
}

std::vector<std::int8_t> int8_weights(const std::vector<double>& weights,
                                      const std::vector<float>& ranges) {
  const std::size_t size = weights.size() / ranges.size();
  std::vector<std::int8_t> steps(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (ranges[i / size] == 0) continue;
    const double exact = weights[i] * int8_steps / ranges[i / size];
    steps[i] = round_to_int8(static_cast<float>(std::nearbyint(exact)));
  }
  return steps;
}

bool has_int8_kernel(const Graph& graph, int node) {
  return graph.forms[node].scalar == ScalarType::f16 && has_own_kernel(graph, node);
}

void keep_used_ranges(const Graph& graph, Node& node, bool uses_int8) {
  Int8Settings& int8 = node.int8;
  int8.gives_int8 = int8.gives_int8 && uses_int8;
  if (!uses_int8 || !(int8.is_int8 || node.op.as<ScatterDenseOp>() != nullptr)) {
    int8.input_ranges.clear();
  }
  int8.input_ranges.resize(node.inputs.size());
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const int input = node.inputs[i];
    const bool is_parameter = node.op.as<ConvolveOp>() != nullptr && i != ConvolveOp::x_input &&
                              i != ConvolveOp::residual_input;
    if (input == Node::absent || is_parameter || graph.nodes[input].op.as<AlignOp>() != nullptr) {
      int8.input_ranges[i] = 0;
    }
  }
  // A float convolution adds a float residual.
  if (node.op.as<ConvolveOp>() != nullptr && int8.range(0) == 0) int8.input_ranges.clear();
}

QuantizedGraph quantize(const Graph& graph) { return Quantizer(graph).run(); }

}  // namespace lacuna::detail
