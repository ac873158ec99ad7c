#pragma once

#include "core/buffer.hpp"
#include "kernels/dispatch.hpp"
#include "runtime/plan.hpp"

namespace lacuna::detail {

using Instance = Exec<DefaultDevice>;

struct ExecutorSettings : PlanSettings {
  bool allow_tf32 = false;
  Kernel kernel = Kernel::automatic;
  int axes = 3;  ///< of the model
};

/// The device's part of a convolution.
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

/// Whether an engine runs a node on bare memory, and not by its operation: an ActivatedSumOp, or a
/// convolution whose weights it can prepare once.
bool has_own_kernel(const Graph& graph, int node);

/// For such a convolution. Waits for `exec`.
LayerWeights upload_layer(const Instance& exec, const Plan& plan, int node, bool reads_raw_input,
                          const ExecutorSettings& settings);

}  // namespace lacuna::detail
