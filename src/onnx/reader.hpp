#pragma once

#include "onnx/graph.hpp"

#include <string>

namespace lacuna::detail {

/// How to read the weights of a 1x1x1 convolution of stride 1.
enum class PointwiseWeights {
  spconv,     ///< as [in, out] whatever their shape says, which is how spconv trained them
  as_shaped,  ///< as [out, in], like every other kernel size
};

/// Reads a model in libspconv's ONNX dialect. Throws FileError, naming the file and the node.
Graph read_onnx(const std::string& path, PointwiseWeights pointwise = PointwiseWeights::spconv);

}  // namespace lacuna::detail
