#pragma once

#include "graph/graph.hpp"

namespace lacuna::detail {

enum class Fusion {
  /// A convolution takes in the batch norm and the activation after it, as model files have it.
  for_storing,
  /// It also takes in a sum, and every other sum or simple activation becomes an ActivatedSumOp.
  for_running,
};

/// The one place where operations are merged. A node joins the one before it only if nothing else
/// reads the value between them. Folded weights are FoldNormOps of the old constants.
Graph fuse(const Graph& graph, Fusion fusion);

}  // namespace lacuna::detail
