#include <lacuna/deploy/calibration.hpp>

#include "core/fail.hpp"
#include "deploy/network.hpp"
#include "kernels/quantize.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna {
namespace {

using namespace detail;
constexpr const char* name = "Calibration";

float largest_magnitude(const Instance& exec, const Buffer<char>& features, std::int64_t count,
                        const std::string& source) {
  float largest = 0;
  for (const float value :
       download<DefaultDevice>(exec, reinterpret_cast<const float*>(features.data), count)) {
    if (!std::isfinite(value)) fail(name, source, " has a value that is not finite");
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool suits_int8(const Graph& graph, const Node& node) {
  constexpr int least_group_channels = 8;
  if (graph.values[node.inputs.front()].is_raw || graph.values[node.inputs.back()].is_raw)
    return false;
  if (!node.convolution) return node.op == Node::Op::add;
  const ConvParameters& conv = *node.convolution;
  return conv.filter_size() <= most_int8_terms &&
         (conv.groups == 1 || conv.group_inputs() >= least_group_channels);
}

bool has_int8_output(const Graph& graph, const Node& node) {
  if (node.op != Node::Op::scatter_dense || node.int8_range(0) == 0) return false;
  const Node* maker = graph.maker_of(node.inputs.front());
  if (maker != nullptr && maker->op == Node::Op::relu)
    maker = graph.maker_of(maker->inputs.front());
  return maker != nullptr && maker->gives_int8;
}

}  // namespace

Calibration::Calibration(const Model& model)
    : model_(model), ranges_(ModelAccess::graph(model)->values.size()) {}

void Calibration::add_frame(const Exec<DefaultDevice>& exec,
                            const std::vector<SparseTensor<float>>& inputs) {
  const auto& graph = ModelAccess::graph(model_);
  if (inputs.size() != graph->inputs.size()) {
    fail(name, "got ", inputs.size(), " inputs, expected ", graph->inputs.size());
  }
  NetworkSettings settings{{ScalarType::f32, Quantization::none, false}};
  std::vector<float> ranges = ranges_;
  Sets sets;
  Features features;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const SparseTensor<float>& x = inputs[i];
    if (x.coords().communicator().is_distributed())
      fail(name, "got a distributed tensor, expected a whole one");
    if (network_ && x.channels() != network_->plan().values[i].channels) {
      fail(name, "got ", x.channels(), " channels, expected ", network_->plan().values[i].channels);
    }
    settings.channels.push_back(x.channels());
    sets.push_back(x.coords());
    features.push_back(features_of(x));
    ranges[i] = std::max(ranges[i], largest_magnitude(exec, features.back(),
                                                      std::int64_t{x.rows(exec)} * x.channels(),
                                                      "input '" + graph->inputs[i].name + "'"));
  }
  if (!network_) network_ = std::make_shared<Network>(exec, graph, settings);
  sets = network_->derive_sets(exec, sets);

  const Plan& plan = network_->plan();
  const auto observe = [&](const Plan::Step& step, const Features& alive) {
    const Plan::Value& form = plan.values[step.output];
    const bool is_whole =
        step.kind != Plan::Step::Kind::blend ||
        step.first_channel + plan.values[step.inputs.front()].channels == form.channels;
    if (step.kind == Plan::Step::Kind::align || !is_whole) return;
    const std::int64_t count = std::int64_t{sets[form.set].rows(exec)} * form.channels;
    ranges[step.output] =
        std::max(ranges[step.output],
                 largest_magnitude(exec, alive[step.output], count, step.node->label()));
  };
  static_cast<void>(network_->run(exec, sets, features, observe));
  ranges_ = ranges;
  has_seen_rows_ = has_seen_rows_ || sets.front().rows(exec) > 0;
}

Model Calibration::result() const {
  if (!has_seen_rows_) fail(name, "has had no frame with any rows");
  Graph graph = *ModelAccess::graph(model_);
  std::vector<bool> needs_float(graph.values.size());
  for (const int output : graph.outputs) needs_float[output] = true;
  for (std::size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    // Whatever reads a dense int8 output counts on the range that the model states.
    if (has_int8_output(graph, node)) continue;
    const bool feeds_int8 = !needs_float[graph.value_of(i)];
    node.input_ranges.clear();
    node.is_int8 = suits_int8(graph, node);
    if (node.convolution || node.op == Node::Op::add) {
      node.gives_int8 = feeds_int8;
      for (const int input : node.inputs) {
        node.input_ranges.push_back(ranges_[input]);
        node.is_int8 = node.is_int8 && ranges_[input] > 0;
      }
    }
    if (node.convolution) node.convolution->weight_ranges = node.convolution->ranges();
    if (node.is_int8 || (node.op == Node::Op::relu && feeds_int8)) continue;
    for (const int input : node.inputs) needs_float[input] = true;
  }
  return ModelAccess::model(std::move(graph));
}

}  // namespace lacuna
