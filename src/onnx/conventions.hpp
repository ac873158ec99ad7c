#pragma once

#include "deploy/dialect.hpp"
#include "deploy/model_data.hpp"

#include <array>

/// What the reader and the writer must agree on.
namespace lacuna::detail {

/// In the order of Activation::Kind.
constexpr std::array<const char*, 4> activation_names = {"None", "ReLU", "LeakyReLU", "Sigmoid"};

constexpr const char* own_producer = "lacuna";
/// The key of the metadata that says whether a model takes `segmentation` or `plain` features.
constexpr const char* features_key = "lacuna.features";
/// The key of the metadata with a model's Preprocessing, as to_text() gives it.
constexpr const char* preprocessing_key = "lacuna.preprocessing";

/// The domain of the nodes that libspconv's dialect lacks. Each is an operation of the table, with
/// its own name and attributes.
constexpr const char* own_domain = "lacuna";
/// The key of the metadata with a graph's scalar type and its type of weights, and the start of the
/// keys with the attributes of each input. The values are as to_text() gives them.
constexpr const char* types_key = "lacuna.types";
constexpr const char* input_key = "lacuna.input.";

/// What is stored under `types_key`.
inline void type_fields(Fields& field, ScalarType& scalar, WeightType& weights) {
  field("scalar", scalar);
  field("weights", weights, {"float16", "float32", "int8", "float64"});
}

/// The values of the attribute `pointwise_weights`, in the order of PointwiseWeights.
constexpr std::array<const char*, 2> pointwise_names = {"spconv", "as_shaped"};

/// Whether spconv 2 multiplies by its weights as a plain matrix of [in, out].
inline bool is_pointwise(const DialectConvolution& conv) {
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
