#pragma once

#include "runtime/layer_weights.hpp"

/// The kernels of an Executor other than convolutions, on features whose type is known only at run
/// time.
namespace lacuna::detail {

struct SumTerm {
  const void* data = nullptr;
  ScalarType type = ScalarType::f16;
  float step = 1;
};

/// `activation(first + second)`.
struct ActivatedSum {
  SumTerm first;
  SumTerm second;  ///< may have no data
  Activation activation;
  void* output = nullptr;
  ScalarType output_type = ScalarType::f16;
  float output_factor = 1;
  std::int32_t* overflow = nullptr;  ///< as in ConvProblem
};

/// Each type in `problem` is `scalar`, or int8 beside half.
void run_sum(const Instance& exec, ScalarType scalar, const ActivatedSum& problem, RowCount rows,
             std::int32_t channels);

/// Raises `flag` if any of the halves is not finite.
void scan_halves(const Instance& exec, const void* halves, RowCount rows, std::int32_t channels,
                 std::int32_t* flag);

/// The weights in the layer's scalar type.
Buffer<char> expand_weights(const Instance& exec, const LayerWeights& layer);

}  // namespace lacuna::detail
