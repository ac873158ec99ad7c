#pragma once

#include <lacuna/io/onnx.hpp>

#include "graph/graph.hpp"

#include <map>
#include <string>
#include <vector>

namespace lacuna::detail {

/// A graph, and what a model file says besides.
struct ModelData {
  Graph graph;
  /// One for each input of the graph. ModelAccess::model() fills in what the graph knows.
  std::vector<ModelInput> inputs = {};
  int axes = 3;
  bool is_xyz = false;
  WeightType weight_type = WeightType::float16;
  PointwiseWeights pointwise = PointwiseWeights::spconv;
  /// It comes from `lacuna train`, whose features and grid are not those of a detector's scan.
  bool takes_segmentation_features = false;
  /// It was saved by Lacuna 0.1.0, and keeps that release's results.
  bool is_from_first_release = false;
  std::map<std::string, std::string> metadata = {};  ///< the file's own, which saving keeps
  std::optional<Preprocessing> preprocessing = {};
};

struct ModelAccess {
  static const ModelData& data(const Model& model) { return *model.data_; }
  static Model model(ModelData data);
};

/// Throws InvalidArgument, and says how a model comes to have a Preprocessing.
[[noreturn]] void refuse_raw_points(const char* operation);

}  // namespace lacuna::detail
