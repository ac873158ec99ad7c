#include "kernels/dispatch.hpp"

#include "core/execution.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "kernels/cuda/direct_launch.hpp"
#include "kernels/cuda/tensor_cores.hpp"
#include "kernels/pad_channels.hpp"
#include "kernels/panels.hpp"
#include "kernels/portable/portable.hpp"
#include "kernels/simd/cpu_features.hpp"
#include "kernels/simd/simd.hpp"
#include "kernels/tile_choice.hpp"

#include <algorithm>

namespace lacuna {
namespace detail {
namespace {

/// Empty where the build has no such kernel.
const std::vector<TensorCoreKernel>& tensor_core_kernels([[maybe_unused]] Kernel kernel,
                                                         [[maybe_unused]] ScalarType scalar) {
#if defined(LACUNA_HAS_WGMMA)
  if (kernel == Kernel::wgmma) return wgmma_kernels(scalar);
  if (kernel == Kernel::wgmma_sparse) return wgmma_sparse_kernels(scalar);
#endif
#if defined(LACUNA_HAS_MMA_SYNC)
  if (kernel == Kernel::mma_sync) return mma_sync_kernels(scalar);
#endif
  static const std::vector<TensorCoreKernel> none;
  return none;
}

template <class Space>
std::vector<Kernel> usable_kernels(const Space& /*exec*/, ScalarType /*scalar*/, bool /*tf32*/) {
  if (!runs_on_host<Space>) return {Kernel::portable};
  std::vector<Kernel> kernels;
#if defined(LACUNA_HAS_X86_SIMD)
  static const CpuFeatures cpu = cpu_features();
  if (cpu.has_avx512) kernels.push_back(Kernel::simd_avx512);
  if (cpu.has_avx2) kernels.push_back(Kernel::simd_avx2);
#endif
  kernels.push_back(Kernel::simd_generic);
  kernels.push_back(Kernel::portable);
  return kernels;
}

template <class Space>
int processor_count(const Space& exec) {
  constexpr int threads_per_gpu_processor = 2048;
  return std::max(1, exec.concurrency() / (runs_on_host<Space> ? 1 : threads_per_gpu_processor));
}

#if defined(KOKKOS_ENABLE_CUDA)
std::vector<Kernel> usable_kernels(const Kokkos::Cuda& exec, ScalarType scalar, bool allow_tf32) {
  const int generation = exec.cuda_device_prop().major;
  std::vector<Kernel> kernels;
  const auto offer = [&](Kernel kernel) {
    if (scalar == ScalarType::f32 && !allow_tf32) return;
    if (!tensor_core_kernels(kernel, scalar).empty()) kernels.push_back(kernel);
  };
  if (generation == 9) offer(Kernel::wgmma);
  if (generation >= 8) offer(Kernel::mma_sync);
  kernels.push_back(Kernel::portable);
  return kernels;
}

int processor_count(const Kokkos::Cuda& exec) {
  return exec.cuda_device_prop().multiProcessorCount;
}
#endif

/// The gain is in weights that need not be loaded. It is lost where zeros fill up the widest tile,
/// where tiles leave processors idle, and where the layer is too short to repay making its panels.
bool gains_from_sparse_cores(const PrunedShape& shape) {
  const std::int64_t depth = std::int64_t{shape.in_channels} * size_of(shape.scalar);
  const auto filter_bytes = static_cast<double>(depth * shape.taps);
  const double outputs = static_cast<double>(shape.rows) * shape.out_channels;
  return shape.out_channels % (2 * Panels::filters) == 0 && depth % Panels::depth_bytes == 0 &&
         filter_bytes >= 1024 && outputs >= 0x1p23 && outputs * filter_bytes >= 0x1p35;
}

template <class Device>
Tile run_tiled(const Exec<Device>& exec, ConvProblem problem, const KernelPlan& plan) {
  const Owner padded_copies = plan.kernel == Kernel::wgmma_sparse
                                  ? pad_rows<Device>(exec, problem.scalar, problem.input_rows, 1,
                                                     problem.input, problem.in_channels)
                                  : pad_channels<Device>(exec, problem);
  const std::vector<Tile> tiles = tiles_of(plan.kernel, problem.scalar);
  const bool is_forced = plan.tile && can_use(tiles.at(*plan.tile), problem);
  const std::size_t index =
      is_forced ? *plan.tile : choose_tile(tiles, problem, processor_count(exec));
  const Tile tile = tiles[index];
  if (plan.kernel == Kernel::portable) {
    run_portable<Device>(exec, problem, tile);
  } else {
    const auto launch = tensor_core_kernels(plan.kernel, problem.scalar)[index].launch;
    launch_directly(exec, "convolve", [&](CUstream_st* stream) {
      return launch(problem, processor_count(exec), stream);
    });
  }
  return tile;
}

}  // namespace

std::vector<Tile> tiles_of(Kernel kernel, ScalarType scalar) {
  if (kernel == Kernel::portable) return portable_tiles();
  std::vector<Tile> tiles;
  for (const auto& compiled : tensor_core_kernels(kernel, scalar)) tiles.push_back(compiled.tile);
  return tiles;
}

template <class Device>
KernelPlan plan_kernel(const Exec<Device>& exec, ScalarType scalar, int in_channels,
                       int out_channels, Kernel wanted, bool allow_tf32) {
  const std::vector<Kernel> usable = usable_kernels(exec, scalar, allow_tf32);
  const bool is_depthwise = in_channels == 1 && out_channels == 1 && scalar != ScalarType::i8;
  Kernel kernel = wanted;
  if (wanted == Kernel::automatic) {
    kernel = is_depthwise && !is_simd(usable.front()) ? Kernel::portable : usable.front();
  } else if (std::find(usable.begin(), usable.end(), wanted) == usable.end()) {
    std::string names;
    for (const Kernel other : usable) names += (names.empty() ? "" : ", ") + to_string(other);
    fail("convolve", "kernel ", to_string(wanted),
         " cannot run this scalar type on this device; expected one of ", names);
  }
  return {kernel, is_depthwise && (is_simd(kernel) || kernel == Kernel::portable), std::nullopt};
}

template <class Device>
bool takes_sparse_cores(const Exec<Device>& exec, const PrunedShape& shape, Kernel wanted) {
  const bool is_possible = usable_kernels(exec, shape.scalar, false).front() == Kernel::wgmma &&
                           shape.groups == 1 && shape.in_channels % 4 == 0 &&
                           shape.out_channels % 4 == 0;
  if (wanted == Kernel::wgmma_sparse && !is_possible) {
    fail("convolve", "kernel wgmma_sparse needs a Hopper GPU, half, bfloat16 or int8, one group, ",
         "and channels in fours");
  }
  return wanted == Kernel::wgmma_sparse ||
         (wanted == Kernel::automatic && is_possible && gains_from_sparse_cores(shape));
}

template <class Device>
KernelChoice run_kernel(const Exec<Device>& exec, ConvProblem problem, const KernelPlan& plan) {
  Tile tile;
  if (problem.neighbors.rows.bound == 0) {
    // Nothing to launch.
  } else if (is_simd(plan.kernel)) {
    if constexpr (std::is_same_v<Device, HostDevice>) {
      tile = problem.scalar == ScalarType::i8 ? run_simd_int8(exec, problem, plan)
                                              : run_simd(exec, problem, plan);
    }
  } else if (plan.is_depthwise) {
    tile = run_portable_depthwise<Device>(exec, problem);
  } else {
    tile = run_tiled<Device>(exec, problem, plan);
  }
  const bool has_map = problem.neighbors.table != nullptr;
  return {plan.kernel, has_map ? Algorithm::precomputed : Algorithm::on_the_fly, plan.is_depthwise,
          tile.rows, tile.channels};
}

}  // namespace detail

template <class T, class Device>
std::vector<Kernel> available_kernels(const Exec<Device>& exec, bool allow_tf32) {
  return detail::usable_kernels(exec, detail::scalar_type_of<T>, allow_tf32);
}

#define INSTANTIATE(Device)                                                                        \
  template bool detail::takes_sparse_cores<Device>(const Exec<Device>&,                            \
                                                   const detail::PrunedShape&, Kernel);            \
  template detail::KernelPlan detail::plan_kernel<Device>(const Exec<Device>&, detail::ScalarType, \
                                                          int, int, Kernel, bool);                 \
  template KernelChoice detail::run_kernel<Device>(const Exec<Device>&, detail::ConvProblem,       \
                                                   const detail::KernelPlan&);
#define INSTANTIATE_LIST(T, Device) \
  template std::vector<Kernel> available_kernels<T, Device>(const Exec<Device>&, bool);
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_LIST)

}  // namespace lacuna
