#pragma once

#include <lacuna/deploy/voxelized_points.hpp>

#include "runtime/engine_core.hpp"

/// Raw points through an engine, for Engine::classify(), the program and C alike.
namespace lacuna::detail {

/// Raw points as a frame of an engine that computes in `scalar`.
class PointFrame {
 public:
  /// Collective, and waits for `exec`.
  PointFrame(const Instance& exec, const Preprocessing& preprocessing,
             const AnyPositions<DefaultDevice>& points, ScalarType scalar,
             const VoxelizeOptions& options);

  /// They point into this frame's memory.
  [[nodiscard]] const std::vector<RawInput>& inputs() const { return inputs_; }
  /// Runs the engine. Collective, and waits for `exec`.
  [[nodiscard]] Vector<std::int32_t> classes(const Instance& exec, EngineCore& engine) const;

 private:
  VoxelizedPoints points_;
  Held features_;
  std::vector<RawInput> inputs_;
};

}  // namespace lacuna::detail
