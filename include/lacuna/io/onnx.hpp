#pragma once

#include <lacuna/deploy/model.hpp>

#include <optional>
#include <string>

/// Models in libspconv's ONNX dialect, in builds with LACUNA_ENABLE_ONNX. Failures throw FileError,
/// naming the file and the node.
namespace lacuna {

/// How a file holds the weights of a 1x1x1 convolution of stride 1.
enum class PointwiseWeights {
  spconv,     ///< as [in, out] whatever their shape says, which is how spconv trains them
  as_shaped,  ///< as [out, in], like those of every other kernel size
};

/// libspconv itself reads only float16. int8 has one range for each output channel, and leaves
/// layers that read an input in float32.
enum class WeightType { float16, float32, int8 };

struct OnnxOptions {
  PointwiseWeights pointwise = PointwiseWeights::spconv;
  /// For saving. By default it is the type that the model was loaded from, or else float16.
  std::optional<WeightType> weights = {};
};

Model load_onnx(const std::string& path, const OnnxOptions& options = {});

/// Leaves either the whole new file or whatever was there before.
void save_onnx(const std::string& path, const Model& model, const OnnxOptions& options = {});

}  // namespace lacuna
