#pragma once

#include <lacuna/deploy/trace.hpp>
#include <lacuna/io/checkpoint_file.hpp>

namespace lacuna::detail {

/// The ready-made network of a checkpoint, traced on `grid` in the precision that it was saved in.
Model checkpoint_model(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                       const Domain& grid = {}, const TraceOptions& options = {});

}  // namespace lacuna::detail
