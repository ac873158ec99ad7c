#pragma once

#include <lacuna/deploy/trace.hpp>
#include <lacuna/io/checkpoint_file.hpp>

namespace lacuna::detail {

/// The network of a checkpoint, in the precision of its saved parameters. It is made for `grid`.
/// If that is unbounded, a network that is not ready-made keeps the grids that it was saved on.
///
/// A segmentation from `lacuna train` carries its Preprocessing, if that fits the model. If not,
/// the model still takes voxels, and `why_no_points` gets the reason.
Model checkpoint_model(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                       const Domain& grid = {}, const TraceOptions& options = {},
                       std::string* why_no_points = nullptr);

/// The reverse, with the parameters that to_module() gives. The model has no dense output.
Checkpoint model_checkpoint(const Model& model);

}  // namespace lacuna::detail
