#pragma once

#include "core/buffer.hpp"
#include "deploy/plan.hpp"
#include "kernels/dispatch.hpp"

namespace lacuna::detail {

using Instance = Exec<DefaultDevice>;

struct NetworkSettings : PlanSettings {
  bool allow_tf32 = false;
  Kernel kernel = Kernel::automatic;
};

/// The device's part of a convolution or an alignment.
struct LayerWeights {
  /// All but its features, rows and neighbours.
  ConvProblem problem;
  KernelPlan kernel;
  Buffer<char> weights;
  Buffer<char> panels;  ///< the weights again, if sparse tensor cores may want them
  Buffer<char> bias;
  /// For each output channel: of an int8 layer the worth of a sum, and under
  /// `Quantization::weights` that of a weight.
  Buffer<float> scales;

  [[nodiscard]] PrunedShape shape(int taps, std::int64_t rows) const {
    return {problem.scalar, problem.groups, problem.in_channels, problem.out_channels, taps, rows};
  }
  [[nodiscard]] bool needs_expanding() const {
    return scales.data != nullptr && problem.scalar != ScalarType::i8;
  }
};

/// Waits for `exec`.
LayerWeights upload_layer(const Instance& exec, const Plan& plan, const Plan::Step& step,
                          const NetworkSettings& settings);

}  // namespace lacuna::detail
