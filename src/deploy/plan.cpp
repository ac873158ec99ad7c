// Nodes are first fused into layers. A layer's result is kept in int8 if the layer can write that
// and all its readers take it, at the widest of their ranges. Any other value stays a float, and
// those of its readers that want int8 get a quantised copy.

#include "deploy/plan.hpp"

#include "core/fail.hpp"
#include "deploy/shapes.hpp"
#include "kernels/quantize.hpp"
#include "ops/limits.hpp"

#include <algorithm>
#include <map>

namespace lacuna::detail {
namespace {

using Kind = Plan::Step::Kind;

/// A node, with the Add and Relu that were fused into it.
struct Layer {
  const Node* node;
  std::string name;
  std::vector<int> inputs;
  std::vector<float> ranges;  ///< at which it takes each input in int8, or 0
  int output;
  Activation activation;
  bool gives_int8;

  [[nodiscard]] bool writes_int8() const {
    return gives_int8 && (node->op == Node::Op::add || (node->convolution && ranges.front() > 0));
  }
};

class Planner {
 public:
  Planner(const Graph& graph, const PlanSettings& settings)
      : graph_(graph),
        settings_(settings),
        uses_int8_(settings.quantization == Quantization::int8),
        readers_(graph.count_readers()) {}

  Plan run() {
    list_values();
    for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Layer layer = layer_of(i);
      if (!settings_.fuses || layers_.empty() || !fuse(layer, layers_.back()))
        layers_.push_back(layer);
    }
    choose_types();
    for (const Layer& layer : layers_) emit(layer);
    for (const int output : graph_.outputs) emit_output(output);
    find_lifetimes();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] int set_of(int value) const { return plan_.values[value].set; }

  void list_values() {
    const std::vector<std::int32_t> channels = value_channels(graph_, settings_.channels);
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      if (channels[i] == 0) {
        fail("Engine", "the model does not say how many channels its input '",
             graph_.inputs[i].name, "' has; give them in the options");
      }
      check_channels("Engine", channels[i]);
    }
    for (std::size_t i = 0; i < channels.size(); ++i) {
      plan_.values.push_back(
          {graph_.values[i].set, channels[i], settings_.scalar, 1, graph_.values[i].is_raw});
    }
  }

  [[nodiscard]] Layer layer_of(std::size_t index) const {
    const Node& node = graph_.nodes[index];
    Layer layer{&node,
                node.name,
                node.inputs,
                {},
                graph_.value_of(index),
                node.activation,
                uses_int8_ && node.gives_int8};
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_in_place = set_of(node.inputs[i]) == set_of(node.inputs.front());
      layer.ranges.push_back(uses_int8_ && is_in_place ? node.int8_range(i) : 0);
    }
    return layer;
  }

  bool fuse(const Layer& next, Layer& last) const {
    const bool is_first = next.inputs.front() == last.output;
    const bool is_open = (last.node->convolution || last.node->op == Node::Op::add) &&
                         last.activation.kind == Activation::Kind::none &&
                         readers_[last.output] == 1 &&
                         (is_first || next.inputs.back() == last.output);
    if (!is_open) return false;
    if (next.node->op == Node::Op::relu) {
      last.activation = next.activation;
    } else if (next.node->op == Node::Op::add && last.inputs.size() == 1 &&
               set_of(next.inputs.front()) == set_of(next.inputs.back())) {
      last.inputs.push_back(next.inputs[is_first ? 1 : 0]);
      last.ranges.push_back(last.ranges.front() > 0 ? next.ranges[is_first ? 1 : 0] : 0);
      last.gives_int8 = next.gives_int8;
    } else {
      return false;
    }
    last.output = next.output;
    last.name += "+" + next.name;
    return true;
  }

  void choose_types() {
    std::vector<float> widest(plan_.values.size());
    std::vector<bool> needs_float(plan_.values.size());
    for (const int output : graph_.outputs) needs_float[output] = true;
    for (const Layer& layer : layers_) {
      for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
        widest[layer.inputs[i]] = std::max(widest[layer.inputs[i]], layer.ranges[i]);
        if (layer.ranges[i] == 0) needs_float[layer.inputs[i]] = true;
      }
    }
    // Whatever reads a dense output counts on the range that the model states.
    for (const Layer& layer : layers_) {
      const int input = layer.inputs.front();
      if (layer.node->op == Node::Op::scatter_dense && layer.ranges.front() != widest[input])
        needs_float[input] = true;
    }
    for (const Layer& layer : layers_) {
      if (!layer.writes_int8() || needs_float[layer.output] || widest[layer.output] == 0) continue;
      plan_.values[layer.output].type = ScalarType::i8;
      plan_.values[layer.output].step = widest[layer.output] / int8_steps;
    }
  }

  int add_copy(Kind kind, const Node* node, const char* purpose, int source, Plan::Value form) {
    const auto copy = static_cast<int>(plan_.values.size());
    plan_.values.push_back(form);
    plan_.steps.push_back({kind, node, node->name + purpose, {source}, copy});
    return copy;
  }

  int as_int8(const Node* reader, int value, float range) {
    Plan::Value form = plan_.values[value];
    if (form.type == ScalarType::i8) return value;
    form.type = ScalarType::i8;
    form.step = range / int8_steps;
    const auto [entry, is_new] = quantized_.emplace(std::pair(value, range), 0);
    if (is_new) entry->second = add_copy(Kind::blend, reader, " (quantise)", value, form);
    return entry->second;
  }

  int on_set(const Node* reader, int value, int set) {
    Plan::Value form = plan_.values[value];
    if (form.set == set) return value;
    form.set = set;
    return add_copy(Kind::align, reader, " (align)", value, form);
  }

  void emit(Layer layer) {
    const Node* const node = layer.node;
    if (node->op >= Node::Op::scatter_dense) return;
    if (const auto& conv = node->convolution) {
      if (layer.ranges.front() > 0) {
        if (conv->filter_size() > most_int8_terms) {
          fail("Engine", node->label(), " sums ", conv->filter_size(),
               " products, expected at most ", most_int8_terms, " in int8");
        }
        layer.inputs.front() = as_int8(node, layer.inputs.front(), layer.ranges.front());
      }
      plan_.steps.push_back(
          {Kind::convolution, node, layer.name, layer.inputs, layer.output, layer.activation});
      return;
    }
    for (int& input : layer.inputs) input = on_set(node, input, set_of(layer.output));
    if (node->op != Node::Op::concat) {
      plan_.steps.push_back(
          {Kind::blend, node, layer.name, layer.inputs, layer.output, layer.activation});
      return;
    }
    std::int32_t first = 0;
    for (const int input : layer.inputs) {
      plan_.steps.push_back({Kind::blend, node, layer.name, {input}, layer.output, {}, first});
      first += plan_.values[input].channels;
    }
  }

  void emit_output(int value) {
    if (set_of(value) != Graph::dense) return plan_.outputs.push_back({value, std::nullopt});
    const Node* const scatter = dense_chain(graph_, value).front();
    int source = scatter->inputs.front();
    const bool is_offered = std::any_of(layers_.begin(), layers_.end(), [&](const Layer& layer) {
      return layer.output == source && layer.gives_int8;
    });
    const float range = scatter->int8_range(0);
    if (is_offered && range > 0) source = as_int8(scatter, source, range);
    plan_.outputs.push_back({source, value});
  }

  void find_lifetimes() {
    std::map<int, std::size_t> last_use;
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
      last_use[plan_.steps[i].output] = i;
      for (const int input : plan_.steps[i].inputs) last_use[input] = i;
    }
    for (const Plan::Output& output : plan_.outputs) last_use.erase(output.value);
    for (const auto& [value, step] : last_use) plan_.steps[step].expiring.push_back(value);
  }

  const Graph& graph_;
  const PlanSettings& settings_;
  bool uses_int8_;
  std::vector<int> readers_;
  std::vector<Layer> layers_;
  std::map<std::pair<int, float>, int> quantized_;
  Plan plan_;
};

}  // namespace

Geometry Plan::Step::geometry() const {
  return kind == Kind::convolution ? node->convolution->geometry : Geometry::submanifold(1);
}

Plan make_plan(const Graph& graph, const PlanSettings& settings) {
  if (settings.quantization == Quantization::int8 && settings.scalar != ScalarType::f16) {
    fail("Engine", "Quantization::int8 needs features of half");
  }
  return Planner(graph, settings).run();
}

}  // namespace lacuna::detail
