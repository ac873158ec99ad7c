#pragma once

#include "deploy/layer_weights.hpp"

/// What a Network runs besides convolutions, on features whose type is known only at run time.
namespace lacuna::detail {

struct BlendInput {
  const void* data = nullptr;
  ScalarType type = ScalarType::f16;
  float step = 1;
};

/// `activation(first + second)`, in the channels from `first_channel` of a wider output.
struct Blend {
  BlendInput first;
  BlendInput second;  ///< may have no data
  Activation activation;
  void* output = nullptr;
  ScalarType output_type = ScalarType::f16;
  float output_factor = 1;
  std::int32_t output_channels = 0;
  std::int32_t first_channel = 0;
  std::int32_t* overflow = nullptr;  ///< as in ConvProblem
};

/// Each type in `blend` is `scalar`, or int8 beside half.
void run_blend(const Instance& exec, ScalarType scalar, const Blend& blend, RowCount rows,
               std::int32_t channels);

/// Raises `flag` if any of the halves is not finite.
void scan_halves(const Instance& exec, const void* halves, RowCount rows, std::int32_t channels,
                 std::int32_t* flag);

/// The weights in the layer's scalar type.
Buffer<char> expand_weights(const Instance& exec, const LayerWeights& layer);

}  // namespace lacuna::detail
