#pragma once

#include <lacuna/kernels/kernel.hpp>

#include "kernels/conv_problem.hpp"

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

/// The one place that picks a kernel.
namespace lacuna::detail {

struct KernelPlan {
  Kernel kernel = Kernel::automatic;
  bool is_depthwise = false;
  /// An index into tiles_of(). Tests and benchmarks set it; otherwise, or if that tile cannot
  /// run the algorithm, it follows from the shape.
  std::optional<std::size_t> tile;
  /// If set, a SIMD kernel calls it now and then, on the calling thread. It must not throw.
  std::function<void()> between_blocks = {};
};

inline Algorithm resolve(Algorithm algorithm) {
  return algorithm == Algorithm::automatic ? default_algorithm() : algorithm;
}

/// Kernels differ in the order of their sums, so this looks only at the hardware, the scalar and
/// the channels of a group, and never at the rows. Throws InvalidArgument if `wanted` cannot run
/// here.
template <class Device>
KernelPlan plan_kernel(const Exec<Device>& exec, ScalarType scalar, int in_channels,
                       int out_channels, Kernel wanted, bool allow_tf32);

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
