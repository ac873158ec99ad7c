#pragma once

#include "core/buffer.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/gradient_problem.hpp"
#include "kernels/hardware.hpp"

#include <vector>

namespace lacuna::detail {

/// One row of the table of kernels: all that the rest of the library knows of a family.
template <class Device>
struct KernelFamily {
  Kernel kernel = Kernel::automatic;
  const char* name = nullptr;
  bool (*supports)(const Operands& operands, const Hardware& hardware) = nullptr;
  /// Whether the dispatcher should choose it where it can run. Null if it always should.
  bool (*suits)(const Operands& operands, const Hardware& hardware) = nullptr;
  /// Whether it has proved right on this machine. Null if it needs no proof.
  bool (*is_trusted)(const Exec<Device>& exec, ScalarType scalar) = nullptr;
  /// Whether it has a form of its own for groups of one channel, which takes no tile.
  bool has_depthwise_form = false;
  /// Its weight gradient needs the RowTable of a stored map, and its convolution gains by one.
  bool reads_row_table = false;

  /// Null if the family adapts as it runs. It then takes operands of any width, and has no use for
  /// `prepare`, `gradient_tiles` or lists of pairs.
  std::vector<Tile> (*tiles)(ScalarType scalar) = nullptr;
  /// Points the problem at an input and weights in the form that tiles read, and owns any copies.
  Owner (*prepare)(const Exec<Device>& exec, ConvProblem& problem) = nullptr;
  /// `tile` is an index into tiles(). Returns the tile that it ran.
  Tile (*forward)(const Exec<Device>& exec, const ConvProblem& problem, const KernelPlan& plan,
                  std::size_t tile) = nullptr;

  /// The family that computes this weight gradient instead. Null if it is always this one.
  Kernel (*gradient_family)(const GradientProblem& problem, const KernelPlan& plan) = nullptr;
  std::vector<GradientTile> (*gradient_tiles)(ScalarType scalar) = nullptr;
  /// The rows of a split, if it has no tiles and a rule of its own.
  std::int64_t (*split_rows)(const GradientProblem& problem) = nullptr;
  /// `plan.tile` is an index into gradient_tiles(). Returns the tile that it ran.
  GradientTile (*weight_gradient)(const Exec<Device>& exec, const GradientProblem& problem,
                                  const KernelPlan& plan) = nullptr;

  [[nodiscard]] bool is_tiled() const { return tiles != nullptr; }
};

/// Every family, whether or not this build and this machine can run it. The fastest come first.
template <class Device>
const std::vector<KernelFamily<Device>>& kernel_families();

/// Throws InvalidArgument for a value that names no family.
template <class Device>
const KernelFamily<Device>& family_of(Kernel kernel);

}  // namespace lacuna::detail
