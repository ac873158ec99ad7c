#pragma once

#include <lacuna/deploy/trace.hpp>

#include "deploy/model_data.hpp"

namespace lacuna::detail {

/// Folds the batch norms of a traced graph, and works out all that is the same in every frame.
/// Waits for `exec`.
ModelData model_from_graph(const Exec<DefaultDevice>& exec, const Graph& graph,
                           const TraceOptions& options);

}  // namespace lacuna::detail
