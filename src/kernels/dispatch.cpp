#include "kernels/dispatch.hpp"

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "kernels/families.hpp"
#include "kernels/merged_groups.hpp"
#include "kernels/panels.hpp"
#include "kernels/tile_choice.hpp"

#include <algorithm>

namespace lacuna {
namespace detail {
namespace {

template <class Family>
bool is_suited(const Family& family, const Operands& operands, const Hardware& hardware) {
  return family.suits == nullptr || family.suits(operands, hardware);
}

template <class Space, class Family>
bool is_trusted(const Space& exec, const Family& family, const Operands& operands) {
  return family.is_trusted == nullptr || family.is_trusted(exec, operands.scalar);
}

template <class Device>
std::vector<Kernel> usable_kernels(const Exec<Device>& exec, const Operands& operands) {
  std::vector<Kernel> kernels;
  std::vector<Kernel> unsuited;
  const Hardware hardware = hardware_of(exec);
  for (const KernelFamily<Device>& family : kernel_families<Device>()) {
    if (family.supports(operands, hardware) && is_trusted(exec, family, operands))
      (is_suited(family, operands, hardware) ? kernels : unsuited).push_back(family.kernel);
  }
  kernels.insert(kernels.end(), unsuited.begin(), unsuited.end());
  return kernels;
}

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
Tile run_tiles(const Exec<Device>& exec, const KernelFamily<Device>& family, ConvProblem& problem,
               const KernelPlan& plan) {
  const Owner padded_copies = family.prepare(exec, problem);
  const std::vector<Tile> tiles = family.tiles(problem.scalar);
  const bool is_forced = plan.tile && can_use(tiles.at(*plan.tile), problem);
  const int processors = processor_count(exec);
  const std::size_t chosen = is_forced ? *plan.tile : choose_tile(tiles, problem, processors);
  // The GPU itself deals out the tiles that are not persistent, which evens out short ones.
  const std::int64_t tap_bytes =
      std::int64_t{problem.in_channels} * problem.out_channels * size_of(problem.scalar);
  if (plan.schedule && count_tiles(tiles[chosen], problem) > processors &&
      (tiles[chosen].is_persistent || tap_bytes >= 1 << 14))
    problem.neighbors.schedule = plan.schedule();
  return family.forward(exec, problem, plan, chosen);
}

template <class Device>
Tile run_family(const Exec<Device>& exec, ConvProblem& problem, const KernelPlan& plan) {
  const KernelFamily<Device>& family = family_of<Device>(plan.kernel);
  if (!family.is_tiled() || plan.is_depthwise) return family.forward(exec, problem, plan, 0);
  const int factor =
      groups_to_merge(problem.scalar, problem.groups, problem.in_channels, problem.out_channels);
  if (factor == 1) return run_tiles<Device>(exec, family, problem, plan);
  Tile tile;
  run_merged<Device>(exec, problem, factor, [&](ConvProblem& wide) {
    tile = run_tiles<Device>(exec, family, wide, plan);
  });
  return tile;
}

}  // namespace

std::vector<Tile> tiles_of(Kernel kernel, ScalarType scalar) {
  if (kernel == Kernel::automatic) return {};
  const auto& family = family_of<DefaultDevice>(kernel);
  return family.is_tiled() ? family.tiles(scalar) : std::vector<Tile>();
}

template <class Device>
KernelPlan plan_kernel(const Exec<Device>& exec, const Operands& operands, Kernel wanted) {
  const Hardware hardware = hardware_of(exec);
  const bool is_depthwise =
      operands.in_channels == 1 && operands.out_channels == 1 && operands.scalar != ScalarType::i8;
  const auto is_fit = [&](const KernelFamily<Device>& family) {
    if (!family.supports(operands, hardware)) return false;
    const bool is_wanted =
        wanted != Kernel::automatic
            ? family.kernel == wanted
            : is_suited(family, operands, hardware) &&
                  (!is_depthwise || family.has_depthwise_form || !family.is_tiled());
    return is_wanted && is_trusted(exec, family, operands);
  };
  const auto& families = kernel_families<Device>();
  const auto chosen = std::find_if(families.begin(), families.end(), is_fit);
  if (chosen == families.end()) {
    std::string names;
    for (const Kernel other : usable_kernels<Device>(exec, operands)) {
      names += (names.empty() ? "" : ", ") + to_string(other);
    }
    fail("convolve", "kernel ", to_string(wanted),
         " cannot run this scalar type on this device; expected one of ", names);
  }
  return {chosen->kernel,
          is_depthwise && chosen->has_depthwise_form,
          std::nullopt,
          {},
          chosen->reads_row_table};
}

template <class Device>
bool takes_sparse_cores(const Exec<Device>& exec, const PrunedShape& shape, Kernel wanted) {
  const bool has_panels =
      shape.groups == 1 && shape.in_channels % 4 == 0 && shape.out_channels % 4 == 0;
  const bool is_possible = family_of<Device>(Kernel::wgmma_sparse)
                               .supports({shape.scalar, false, has_panels}, hardware_of(exec));
  if (wanted == Kernel::wgmma_sparse && !is_possible) {
    fail("convolve", "kernel wgmma_sparse needs a Hopper GPU, half, bfloat16 or int8, one group, ",
         "and channels in fours");
  }
  return wanted == Kernel::wgmma_sparse ||
         (wanted == Kernel::automatic && is_possible && gains_from_sparse_cores(shape));
}

template <class Device>
KernelChoice run_kernel(const Exec<Device>& exec, ConvProblem problem, const KernelPlan& plan) {
  const bool has_rows = problem.neighbors.rows.bound != 0;
  const Tile tile = has_rows ? run_family<Device>(exec, problem, plan) : Tile();
  const bool has_map = problem.neighbors.table != nullptr;
  return {plan.kernel, has_map ? Algorithm::precomputed : Algorithm::on_the_fly, plan.is_depthwise,
          tile.rows, tile.channels};
}

}  // namespace detail

template <class T, class Device>
std::vector<Kernel> available_kernels(const Exec<Device>& exec, bool allow_tf32) {
  return detail::usable_kernels<Device>(exec, {detail::scalar_type_of<T>, allow_tf32});
}

#define INSTANTIATE(Device)                                                                  \
  template bool detail::takes_sparse_cores<Device>(const Exec<Device>&,                      \
                                                   const detail::PrunedShape&, Kernel);      \
  template detail::KernelPlan detail::plan_kernel<Device>(const Exec<Device>&,               \
                                                          const detail::Operands&, Kernel);  \
  template KernelChoice detail::run_kernel<Device>(const Exec<Device>&, detail::ConvProblem, \
                                                   const detail::KernelPlan&);
#define INSTANTIATE_LIST(T, Device) \
  template std::vector<Kernel> available_kernels<T, Device>(const Exec<Device>&, bool);
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_LIST)

}  // namespace lacuna
