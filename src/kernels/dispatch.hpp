#pragma once

#include <lacuna/kernels/kernel.hpp>

#include "coords/offset_table.hpp"
#include "kernels/conv_problem.hpp"

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

/// The one place that picks a kernel.
namespace lacuna::detail {

/// The part of a convolution that decides which family runs it. It leaves out the rows.
struct Operands {
  ScalarType scalar = ScalarType::f32;
  bool allows_tf32 = false;
  bool has_panels = false;  ///< the weights are 2:4, in one group, with channels in fours
  int groups = 1;
  int in_channels = 256;  ///< of a group
  int out_channels = 256;
  bool is_weight_gradient = false;
};

struct KernelPlan {
  Kernel kernel = Kernel::automatic;
  bool is_depthwise = false;
  /// An index into tiles_of(). Tests and benchmarks set it; otherwise, or if that tile cannot
  /// run the algorithm, it follows from the shape.
  std::optional<std::size_t> tile;
  /// If set, a SIMD kernel calls it now and then, on the calling thread. It must not throw.
  std::function<void()> between_blocks = {};
  bool reads_row_table = false;
  /// If set, it gives Neighbors::schedule, to a kernel that has more tiles than processors.
  std::function<const std::int32_t*()> schedule = {};
  /// If set, it may give the stored table in a form for one channel on a CPU.
  std::function<OffsetTable()> offset_table = {};
};

inline Algorithm resolve(Algorithm algorithm) {
  return algorithm == Algorithm::automatic ? default_algorithm() : algorithm;
}

/// Kernels differ in the order of their sums, so this looks only at the hardware, the scalar and
/// the channels, and never at the rows. Throws InvalidArgument if `wanted` cannot run
/// here.
template <class Device>
KernelPlan plan_kernel(const Exec<Device>& exec, const Operands& operands, Kernel wanted);

template <class Problem>
Operands operands_of(const Problem& problem, bool allows_tf32) {
  return {problem.scalar, allows_tf32,         false,
          problem.groups, problem.in_channels, problem.out_channels};
}

/// A convolution with 2:4 weights.
struct PrunedShape {
  ScalarType scalar;
  int groups;
  int in_channels;
  int out_channels;
  int taps;
  std::int64_t rows;  ///< of the output, on all ranks together
};

/// Whether it goes to `Kernel::wgmma_sparse`, with a precomputed map. That is slower on few rows,
/// so this choice alone looks at them. Throws InvalidArgument if that kernel is wanted and cannot
/// run.
template <class Device>
bool takes_sparse_cores(const Exec<Device>& exec, const PrunedShape& shape, Kernel wanted);

/// The tiles for which a kernel is compiled. A SIMD kernel has none: it adapts as it runs.
std::vector<Tile> tiles_of(Kernel kernel, ScalarType scalar);

template <class Device>
KernelChoice run_kernel(const Exec<Device>& exec, ConvProblem problem, const KernelPlan& plan);

}  // namespace lacuna::detail
