#pragma once

#include "graph/value.hpp"
#include "segment/receptive_field.hpp"
#include "segment/task.hpp"
#include "segment/tiled_scan.hpp"

namespace lacuna::segment {

/// A trained network, run on one tile at a time.
///
/// Only the way down needs all of a tile's overlap. So each layer that goes back to a finer level
/// computes just the cells on which the core depends, and the layers after it stay on those.
class TileNetwork {
 public:
  TileNetwork(const Instance& exec, const Checkpoint& checkpoint, const Task& task);

  /// Nothing if the network may read the whole scan.
  [[nodiscard]] std::optional<Reach> reach() const;

  /// The best channel for each voxel of the core, in order. Nothing if a score is not finite.
  [[nodiscard]] std::optional<std::vector<std::int32_t>> classify(const Instance& exec,
                                                                  const TileVoxels& tile) const;

 private:
  using Value = detail::Value<DefaultDevice>;
  using Values = detail::Values<DefaultDevice>;

  [[nodiscard]] Value run_for_core(const Instance& exec, int value, Values inputs,
                                   const Box& core) const;

  detail::Graph graph_;
  std::optional<ReceptiveField> field_;
  Values constants_;  ///< by node
};

}  // namespace lacuna::segment
