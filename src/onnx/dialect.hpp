#pragma once

#include "deploy/graph.hpp"

#include <array>

/// What the reader and the writer must agree on.
namespace lacuna::detail {

/// In the order of Activation::Kind.
constexpr std::array<const char*, 4> activation_names = {"None", "ReLU", "LeakyReLU", "Sigmoid"};

constexpr const char* own_producer = "lacuna";
/// The key of the metadata that says whether a model takes `segmentation` or `plain` features.
constexpr const char* features_key = "lacuna.features";

/// The values of the attribute `pointwise_weights`, in the order of PointwiseWeights.
constexpr std::array<const char*, 2> pointwise_names = {"spconv", "as_shaped"};

/// Whether spconv 2 multiplies by its weights as a plain matrix of [in, out].
inline bool is_pointwise(const ConvParameters& conv) {
  return conv.geometry.taps() == 1 && conv.groups == 1 && conv.geometry.stride() == 1;
}

/// Of a row-major matrix.
template <class Value>
std::vector<Value> transposed(const std::vector<Value>& values, std::size_t columns) {
  const std::size_t rows = values.size() / columns;
  std::vector<Value> result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    result[i % columns * rows + i / columns] = values[i];
  return result;
}

/// spconv's extent of a transposed output leaves this out, and PyTorch's does not.
inline std::int64_t dilation_growth(const Index3& kernel, const Index3& dilation, int axis) {
  return (dilation[axis] - std::int64_t{1}) * (kernel[axis] - 1);
}

}  // namespace lacuna::detail
