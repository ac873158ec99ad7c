#pragma once

#include "kernels/cuda/direct_launch.hpp"
#include "kernels/cuda/tensor_cores.hpp"
#include "kernels/families.hpp"
#include "kernels/pad_channels.hpp"

#include <algorithm>

/// A struct for each kind of tensor core, and the row of the table that it gives.
namespace lacuna::detail {

/// What a kind has unless it says otherwise. A build without its files gives it no kernels.
struct TensorCores {
  static constexpr bool reads_panels = false;
  static constexpr bool splits_floats = false;
  static constexpr bool (*suits)(const Operands&, const Hardware&) = nullptr;
  static constexpr Kernel (*gradient_family)(const GradientProblem&, const KernelPlan&) = nullptr;

  static const std::vector<TensorCoreKernel>& kernels(ScalarType /*scalar*/) {
    static const std::vector<TensorCoreKernel> none;
    return none;
  }
  static const std::vector<GradientKernel>& gradients(ScalarType /*scalar*/) {
    static const std::vector<GradientKernel> none;
    return none;
  }
};

struct MmaSync : TensorCores {
  static bool runs_on(int generation) { return generation >= 8; }
#if defined(LACUNA_HAS_MMA_SYNC)
  static const auto& kernels(ScalarType scalar) { return mma_sync_kernels(scalar); }
  static const auto& gradients(ScalarType scalar) { return mma_sync_gradients(scalar); }
#endif
};

struct Wgmma : TensorCores {
  static bool runs_on(int generation) { return generation == 9; }
#if defined(LACUNA_HAS_WGMMA)
  static const auto& kernels(ScalarType scalar) { return wgmma_kernels(scalar); }
  static const auto& gradients(ScalarType scalar) { return wgmma_gradients(scalar); }
#endif

  /// wgmma cannot transpose TF32, and takes no fewer than 64 output channels.
  static Kernel gradient_family(const GradientProblem& problem, const KernelPlan& plan) {
    const bool is_narrow = std::max(problem.in_channels, problem.out_channels) <= 32;
    const bool is_unfit = problem.scalar == ScalarType::f32 || (is_narrow && !plan.tile);
    return is_unfit ? Kernel::mma_sync : Kernel::wgmma;
  }
};

struct MmaSplit : TensorCores {
  static constexpr bool splits_floats = true;
  static bool runs_on(int generation) { return generation >= 8; }
  static bool suits(const Operands& /*operands*/, const Hardware& hardware) {
    return hardware.has_fast_tf32;
  }
#if defined(LACUNA_HAS_MMA_SPLIT)
  static const auto& kernels(ScalarType scalar) { return mma_split_kernels(scalar); }
  static const auto& gradients(ScalarType scalar) { return mma_split_gradients(scalar); }
#endif
};

struct WgmmaSplit : TensorCores {
  static constexpr bool splits_floats = true;
  static bool runs_on(int generation) { return generation == 9; }
  /// Its tiles are multiples of 32 channels on both sides.
  static bool suits(const Operands& operands, const Hardware& /*hardware*/) {
    return std::min(operands.in_channels, operands.out_channels) > 16;
  }
#if defined(LACUNA_HAS_WGMMA)
  static const auto& kernels(ScalarType scalar) { return wgmma_split_kernels(scalar); }
#endif

  /// wgmma cannot transpose TF32.
  static Kernel gradient_family(const GradientProblem& /*problem*/, const KernelPlan& /*plan*/) {
    return Kernel::mma_split;
  }
};

/// It has no weight gradient, since neither operand of that is 2:4.
struct WgmmaSparse : TensorCores {
  static constexpr bool reads_panels = true;
  static bool runs_on(int generation) { return generation == 9; }
#if defined(LACUNA_HAS_WGMMA)
  static const auto& kernels(ScalarType scalar) { return wgmma_sparse_kernels(scalar); }
#endif
};

template <class Compiled>
std::vector<decltype(Compiled::tile)> tiles_in(const std::vector<Compiled>& kernels) {
  std::vector<decltype(Compiled::tile)> tiles(kernels.size());
  for (std::size_t i = 0; i < tiles.size(); ++i) tiles[i] = kernels[i].tile;
  return tiles;
}

/// make_panels() has padded the weights.
template <class Device>
Owner pad_input(const Exec<Device>& exec, ConvProblem& problem) {
  return pad_rows<Device>(exec, problem.scalar, problem.input_rows, 1, problem.input,
                          problem.in_channels);
}

template <class Device>
Owner pad_and_split(const Exec<Device>& exec, ConvProblem& problem) {
  const Owner padded = pad_channels<Device>(exec, problem);
  const std::int64_t count = std::int64_t{problem.groups} * problem.out_channels *
                             problem.neighbors.taps * problem.in_channels;
  const auto parts = allocate_buffer<float, Device>(exec, "convolve", 2 * count);
#if defined(LACUNA_HAS_WGMMA)
  launch_directly(exec, "convolve",
                  [&](CUstream_st* stream) { return split_weights(problem, parts.data, stream); });
#endif
  problem.weights = parts.data;
  return std::make_shared<std::pair<Owner, Owner>>(padded, parts.owner);
}

template <class Device, class Cores>
KernelFamily<Device> tensor_core_family(Kernel kernel, const char* name) {
  KernelFamily<Device> family{kernel, name};
  family.supports = [](const Operands& operands, const Hardware& hardware) {
    return Cores::runs_on(hardware.cuda_generation) &&
           (operands.has_panels || !Cores::reads_panels) &&
           (Cores::splits_floats || operands.allows_tf32 || operands.scalar != ScalarType::f32) &&
           !Cores::kernels(operands.scalar).empty();
  };
  family.suits = Cores::suits;
  family.tiles = [](ScalarType scalar) { return tiles_in(Cores::kernels(scalar)); };
  family.prepare = pad_channels<Device>;
  if constexpr (Cores::reads_panels) family.prepare = pad_input<Device>;
  if constexpr (std::is_same_v<Cores, WgmmaSplit>) family.prepare = pad_and_split<Device>;
  family.forward = [](const Exec<Device>& exec, const ConvProblem& problem,
                      const KernelPlan& /*plan*/, std::size_t tile) {
    const TensorCoreKernel& compiled = Cores::kernels(problem.scalar)[tile];
    launch_directly(exec, "convolve", [&](CUstream_st* stream) {
      return compiled.launch(problem, processor_count(exec), stream);
    });
    return compiled.tile;
  };
  family.gradient_family = Cores::gradient_family;
  family.gradient_tiles = [](ScalarType scalar) { return tiles_in(Cores::gradients(scalar)); };
  family.weight_gradient = [](const Exec<Device>& exec, const GradientProblem& problem,
                              const KernelPlan& plan) {
    const GradientKernel& compiled = Cores::gradients(problem.scalar)[*plan.tile];
    launch_directly(exec, "convolve_weight_gradient",
                    [&](CUstream_st* stream) { return compiled.launch(problem, stream); });
    return compiled.tile;
  };
  return family;
}

}  // namespace lacuna::detail
