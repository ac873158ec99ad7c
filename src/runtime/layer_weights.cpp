#include "runtime/layer_weights.hpp"

#include <lacuna/matrix/structured.hpp>

#include "core/execution.hpp"
#include "core/fail.hpp"
#include "graph/markers.hpp"
#include "kernels/make_panels.hpp"
#include "kernels/quantize.hpp"
#include "ops/convolve_op.hpp"
#include "ops/fused_ops.hpp"
#include "runtime/quantize.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* name = "Engine";

template <class Value>
Buffer<char> upload_as_bytes(const Instance& exec, const std::vector<Value>& values) {
  if (values.empty()) return {};
  const Buffer<Value> typed = upload<DefaultDevice>(exec, name, values);
  return {reinterpret_cast<char*>(typed.data), typed.size * std::int64_t{sizeof(Value)},
          typed.owner};
}

template <class T>
std::vector<T> rounded(const Node& node, const std::vector<double>& values) {
  std::vector<T> result(values.begin(), values.end());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isinf(static_cast<double>(result[i])) && !std::isinf(values[i])) {
      fail(name, node.label(), " has the parameter ", values[i], ", which overflows in ",
           8 * sizeof(T), " bits; run it in a wider type");
    }
  }
  return result;
}

Buffer<char> upload_rounded(const Instance& exec, const Node& node,
                            const std::vector<double>& values, ScalarType scalar) {
  return with_scalar(scalar, [&](auto zero) {
    return upload_as_bytes(exec, rounded<decltype(zero)>(node, values));
  });
}

void upload_quantized(const Instance& exec, const Node& node, const std::vector<double>& weights,
                      float input_step, LayerWeights& layer) {
  std::vector<float> scales =
      weight_ranges(node, weights, std::int64_t{layer.problem.out_channels} * layer.problem.groups);
  layer.weights = upload_as_bytes(exec, int8_weights(weights, scales));
  for (float& scale : scales) scale = scale / int8_steps * input_step;
  layer.scales = upload<DefaultDevice>(exec, name, scales);
}

/// `Unit` is any type of the weights' size.
template <class Unit>
void pack_if_pruned(const Instance& exec, int taps, Kernel wanted, LayerWeights& layer) {
  constexpr std::int64_t many_rows = 1 << 30;
  const ConvProblem& problem = layer.problem;
  const Matrix<const Unit> dense(reinterpret_cast<const Unit*>(layer.weights.data),
                                 problem.out_channels, std::int64_t{taps} * problem.in_channels);
  if (problem.groups != 1 || problem.in_channels % 4 != 0 || problem.out_channels % 4 != 0 ||
      !takes_sparse_cores<DefaultDevice>(exec, layer.shape(taps, many_rows), wanted) ||
      !is_2_4(exec, dense, Along::rows)) {
    return;
  }
  const PackedMatrix<Unit> packed = pack(exec, dense);
  layer.panels = make_panels<DefaultDevice>(
      exec, {packed_rows(packed), problem.scalar, problem.out_channels, taps, problem.in_channels});
  wait_for(exec);
}

}  // namespace

bool has_own_kernel(const Graph& graph, int node) {
  const Node& own = graph.nodes[node];
  const auto* const convolve = own.op.as<ConvolveOp>();
  if (convolve == nullptr) return own.op.as<ActivatedSumOp>() != nullptr;
  const auto is_stored = [&](int value) {
    return graph.nodes[value].op.as<ConstantOp>() != nullptr;
  };
  const int bias = own.inputs[ConvolveOp::bias_input];
  const int residual = own.inputs[ConvolveOp::residual_input];
  const Form& result = graph.forms[node];
  return is_fusable(convolve->activation) && is_stored(own.inputs[ConvolveOp::weights_input]) &&
         result.channels > 0 && graph.forms[own.inputs.front()].scalar == result.scalar &&
         (bias == Node::absent || (is_stored(bias) && graph.forms[bias].set.rows == 1)) &&
         (residual == Node::absent || (graph.forms[residual].set.node == result.set.node &&
                                       graph.forms[residual].scalar == result.scalar));
}

LayerWeights upload_layer(const Instance& exec, const Plan& plan, int node, bool reads_raw_input,
                          const ExecutorSettings& settings) {
  const Node& own = plan.graph.nodes[node];
  const ConvolveOp& conv = *own.op.as<ConvolveOp>();
  const Storage& input = plan.storage[own.inputs.front()];
  const Storage& output = plan.storage[node];
  const auto stored = [&](int value) -> const std::vector<double>& {
    return plan.graph.nodes[value].op.as<ConstantOp>()->values;
  };
  const std::vector<double>& weights = stored(own.inputs[ConvolveOp::weights_input]);
  std::vector<double> bias;
  if (const int value = own.inputs[ConvolveOp::bias_input]; value != Node::absent)
    bias = stored(value);

  LayerWeights layer;
  ConvProblem& problem = layer.problem;
  problem.scalar = input.type;
  problem.groups = conv.settings.groups;
  problem.in_channels = input.channels / problem.groups;
  problem.out_channels = output.channels / problem.groups;
  problem.activation = conv.activation;
  const bool is_chosen = settings.kernel == Kernel::wgmma_sparse;
  layer.kernel = plan_kernel<DefaultDevice>(exec, operands_of(problem, settings.allow_tf32),
                                            is_chosen ? Kernel::automatic : settings.kernel);
  if (problem.scalar == ScalarType::i8) {
    upload_quantized(exec, own, weights, input.step, layer);
    layer.bias = upload_rounded(
        exec, own, bias.empty() ? std::vector<double>(output.channels) : bias, ScalarType::f32);
    const int added = own.inputs[ConvolveOp::residual_input];
    const Storage& residual = added != Node::absent ? plan.storage[added] : input;
    problem.rescale = {layer.scales.data, reinterpret_cast<const float*>(layer.bias.data),
                       residual.type,     residual.step,
                       output.type,       1 / output.step};
    pack_if_pruned<std::int8_t>(exec, conv.geometry.taps(), settings.kernel, layer);
  } else {
    layer.bias = upload_rounded(exec, own, bias, problem.scalar);
    problem.bias = layer.bias.data;
    if (settings.quantization == Quantization::weights && !reads_raw_input) {
      // They are widened to this type for each frame.
      if (problem.scalar == ScalarType::f16) rounded<half>(own, weights);
      upload_quantized(exec, own, weights, 1, layer);
    } else {
      layer.weights = upload_rounded(exec, own, weights, problem.scalar);
      if (size_of(problem.scalar) == 2) {
        pack_if_pruned<half>(exec, conv.geometry.taps(), settings.kernel, layer);
      }
    }
  }
  problem.weights = layer.weights.data;
  return layer;
}

}  // namespace lacuna::detail
