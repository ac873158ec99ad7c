#pragma once

#include <lacuna/deploy/model.hpp>

#include <optional>
#include <string>

/// Models in libspconv's ONNX dialect, in builds with LACUNA_ENABLE_ONNX. Failures throw FileError,
/// naming the file and the node.
namespace lacuna {

/// How a file holds the weights of a 1x1x1 convolution of stride 1. libspconv's exporters write
/// both, and their files do not say which.
enum class PointwiseWeights {
  spconv,     ///< as [in, out] whatever their shape says: a network trained with spconv 2
  as_shaped,  ///< as [out, in], like every other kernel size: one from spconv 1, as BEVFusion is
};

/// libspconv itself reads only float16. int8 has one range for each output channel, and leaves
/// layers that read an input in float32.
enum class WeightType { float16, float32, int8, float64 };

struct OnnxOptions {
  /// For loading a file that does not say, which is refused without this if it has such weights.
  /// A saved file always says; by default it keeps the way that was loaded, or else `spconv`.
  std::optional<PointwiseWeights> pointwise = {};
  /// For saving. By default it is the type of the file or the module that the model came from, and
  /// float32 for a module of bfloat16.
  std::optional<WeightType> weights = {};
};

Model load_onnx(const std::string& path, const OnnxOptions& options = {});

/// Leaves either the whole new file or whatever was there before.
void save_onnx(const std::string& path, const Model& model, const OnnxOptions& options = {});

}  // namespace lacuna
