#include "deploy/layer_weights.hpp"

#include <lacuna/matrix/structured.hpp>

#include "core/execution.hpp"
#include "core/fail.hpp"
#include "kernels/make_panels.hpp"
#include "kernels/quantize.hpp"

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

void upload_quantized(const Instance& exec, const ConvParameters& conv, float input_step,
                      LayerWeights& layer) {
  std::vector<float> scales = conv.ranges();
  for (float& scale : scales) scale = scale / int8_steps * input_step;
  layer.scales = upload<DefaultDevice>(exec, name, scales);
  layer.weights = upload_as_bytes(exec, conv.int8_weights());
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

LayerWeights upload_layer(const Instance& exec, const Plan& plan, const Plan::Step& step,
                          const NetworkSettings& settings) {
  const Plan::Value& input = plan.values[step.inputs.front()];
  const Plan::Value& output = plan.values[step.output];
  const bool aligns = step.kind == Plan::Step::Kind::align;
  const ConvParameters identity{step.geometry(), input.channels, input.channels,
                                std::vector<double>(aligns ? input.channels : 0, 1)};
  const ConvParameters& conv = aligns ? identity : *step.node->convolution;

  LayerWeights layer;
  ConvProblem& problem = layer.problem;
  problem.scalar = input.type;
  problem.groups = conv.groups;
  problem.in_channels = conv.group_inputs();
  problem.out_channels = conv.out_channels / conv.groups;
  problem.activation = step.activation;
  const bool is_chosen = aligns || settings.kernel == Kernel::wgmma_sparse;
  layer.kernel = plan_kernel<DefaultDevice>(
      exec, problem.scalar, problem.in_channels, problem.out_channels,
      is_chosen ? Kernel::automatic : settings.kernel, settings.allow_tf32);
  if (problem.scalar == ScalarType::i8) {
    upload_quantized(exec, conv, input.step, layer);
    layer.bias = upload_rounded(
        exec, *step.node, conv.bias.empty() ? std::vector<double>(conv.out_channels) : conv.bias,
        ScalarType::f32);
    const Plan::Value& residual = plan.values[step.inputs.back()];
    problem.rescale = {layer.scales.data, reinterpret_cast<const float*>(layer.bias.data),
                       residual.type,     residual.step,
                       output.type,       1 / output.step};
    pack_if_pruned<std::int8_t>(exec, conv.geometry.taps(), settings.kernel, layer);
  } else {
    layer.bias = upload_rounded(exec, *step.node, conv.bias, problem.scalar);
    problem.bias = layer.bias.data;
    if (settings.quantization == Quantization::weights && !aligns && !input.is_raw) {
      // They are widened to this type for each frame.
      if (problem.scalar == ScalarType::f16) rounded<half>(*step.node, conv.weights);
      upload_quantized(exec, conv, 1, layer);
    } else {
      layer.weights = upload_rounded(exec, *step.node, conv.weights, problem.scalar);
      if (size_of(problem.scalar) == 2) {
        pack_if_pruned<half>(exec, conv.geometry.taps(), settings.kernel, layer);
      }
    }
  }
  problem.weights = layer.weights.data;
  return layer;
}

}  // namespace lacuna::detail
