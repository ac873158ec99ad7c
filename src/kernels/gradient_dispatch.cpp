#include "kernels/gradient_dispatch.hpp"

#include "coords/pair_lists.hpp"
#include "core/instantiate.hpp"
#include "kernels/families.hpp"
#include "kernels/merged_groups.hpp"
#include "kernels/pad_channels.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* name = "convolve_weight_gradient";
constexpr std::int64_t most_split_values = std::int64_t{1} << 26;
/// Without a stored map, taps are listed a few at a time, in about this much room.
constexpr std::int64_t listed_pairs = std::int64_t{1} << 22;

/// Gathering a tile's two sides takes most of its time.
std::size_t cheapest_tile(const std::vector<GradientTile>& tiles, const GradientProblem& problem) {
  const auto cost = [&](const GradientTile& tile) {
    return tile.per_tap(problem) * (tile.outputs + tile.inputs + tile.outputs * tile.inputs / 128);
  };
  const auto is_cheaper = [&](const auto& a, const auto& b) { return cost(a) < cost(b); };
  return std::min_element(tiles.begin(), tiles.end(), is_cheaper) - tiles.begin();
}

/// More splits keep more processors busy, but each one's sums must be written and added.
std::int64_t rows_per_split(const GradientProblem& problem, const KernelPlan& plan, bool is_tiled,
                            GradientTile tile) {
  const std::int64_t rows = problem.capacity;
  if (!is_tiled) return std::max<std::int64_t>(4096, rows / 64);
  if (plan.is_depthwise) return std::max<std::int64_t>(128, rows / 4096);
  const std::int64_t teams = tile.per_tap(problem) * problem.neighbors.taps;
  const int side = std::max(tile.outputs, tile.inputs);
  const auto for_teams = [&](std::int64_t wanted) { return rows * teams / wanted; };
  // On few rows, this length balances the longest team against writing and adding the splits.
  constexpr double weights_per_row = 4200;  // that take as long
  const auto balanced = static_cast<std::int64_t>(
      std::sqrt(static_cast<double>(rows * problem.weight_count()) / weights_per_row));
  const std::int64_t worthwhile =
      std::clamp<std::int64_t>(std::max(for_teams(512), balanced), 256, std::max(32 * side, 1024));
  // So few would not repay the launch that adds them.
  if (rows <= 4 * worthwhile) return std::max<std::int64_t>(rows, 1);
  // Over a longer split, the taps drift apart and no longer share rows in the cache.
  return std::max(worthwhile, std::min<std::int64_t>(for_teams(4096), std::max(256 * side, 8192)));
}

void cut_into_splits(GradientProblem& problem, std::int64_t rows) {
  const std::int64_t most = std::max<std::int64_t>(most_split_values / problem.weight_count(), 1);
  rows = std::max(rows, ceil_divide(std::int64_t{problem.capacity}, most));
  problem.split_rows = round_up(std::min<std::int64_t>(rows, 1 << 30), PairLists::segment_rows);
  problem.splits = std::max(ceil_divide(problem.capacity, problem.split_rows), 1);
}

/// Adds each `fan` adjacent splits, in order.
template <class Sum, class Space>
void add_splits(const Space& exec, const Sum* parts, int splits, int fan, std::int64_t size,
                Sum* totals) {
  for_each_index(
      exec, "lacuna::weight_gradient::add_splits", ceil_divide(splits, fan) * size,
      KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t first = splits <= fan ? 0 : i / size * fan;
        const Sum* const part = parts + first * size + (splits <= fan ? i : i % size);
        const int count = smaller<std::int64_t>(fan, splits - first);
        Sum total = 0;
        // A GPU thread asks for several parts before it waits for any.
        constexpr int burst = runs_on_host<Space> ? 1 : 8;
        for (int split = 0; split < count; split += burst) {
          Sum values[burst];
          LACUNA_UNROLL
          for (int j = 0; j < burst; ++j)
            values[j] = split + j < count ? part[(split + j) * size] : 0;
          LACUNA_UNROLL
          for (int j = 0; j < burst; ++j) total += values[j];
        }
        totals[i] = total;
      });
}

template <class Sum, class Device>
void add_all_splits(const Exec<Device>& exec, const GradientProblem& problem, void* gradient) {
  constexpr int most_at_once = 160;
  constexpr int fan = 32;
  const std::int64_t size = problem.weight_count();
  Buffer<Sum> parts{static_cast<Sum*>(problem.sums), 0, nullptr};
  int splits = problem.splits;
  for (; splits > most_at_once; splits = ceil_divide(splits, fan)) {
    const auto fewer = allocate_buffer<Sum, Device>(exec, name, ceil_divide(splits, fan) * size);
    add_splits(exec, parts.data, splits, fan, size, fewer.data);
    parts = fewer;
  }
  add_splits(exec, parts.data, splits, splits, size, static_cast<Sum*>(gradient));
}

template <class Device>
void run_on_pairs(const Exec<Device>& exec, GradientProblem problem, const KernelPlan& plan,
                  const KernelFamily<Device>& family,
                  const std::function<PairLists()>& stored_pairs) {
  const int groups = plan.is_depthwise ? 1 : problem.groups;
  if (plan.is_depthwise) problem.in_pitch = problem.out_pitch = problem.groups;
  const Owner padded[] = {pad_rows<Device>(exec, problem.scalar, problem.input_rows, groups,
                                           problem.input, problem.in_pitch),
                          pad_rows<Device>(exec, problem.scalar, problem.neighbors.rows, groups,
                                           problem.upstream, problem.out_pitch)};
  const auto run = [&](const PairLists& pairs) {
    problem.pairs = pairs;
    family.weight_gradient(exec, problem, plan);
  };
  if (problem.neighbors.table != nullptr) {
    if (problem.has_full_centre && problem.neighbors.taps > 1) {
      // Those teams read their rows apart from the other taps, and so from far memory again.
      constexpr std::int64_t most_bytes = 40 << 20;
      const std::int64_t split_bytes = std::int64_t{problem.split_rows} * groups *
                                       (problem.in_pitch + problem.out_pitch) *
                                       size_of(problem.scalar);
      problem.early_splits = static_cast<std::int32_t>(
          std::min<std::int64_t>(problem.splits, most_bytes / split_bytes));
    }
    return run(stored_pairs());
  }

  const int taps = problem.neighbors.taps;
  const int step = std::max<std::int64_t>(listed_pairs / std::max(problem.capacity, 1), 1);
  for (int first = 0; first < taps; first += step) {
    run(list_pairs<Device>(exec, problem.neighbors, first, std::min(step, taps - first))->lists);
  }
}

}  // namespace

std::vector<GradientTile> gradient_tiles_of(Kernel kernel, ScalarType scalar) {
  if (kernel == Kernel::automatic) return {};
  const auto& family = family_of<DefaultDevice>(kernel);
  return family.is_tiled() ? family.gradient_tiles(scalar) : std::vector<GradientTile>();
}

template <class Device>
KernelChoice run_gradient_kernel(const Exec<Device>& exec, GradientProblem problem, KernelPlan plan,
                                 const std::function<PairLists()>& stored_pairs) {
  const int factor =
      groups_to_merge(problem.scalar, problem.groups, problem.in_channels, problem.out_channels);
  if (factor > 1 && problem.splits == 0 && !plan.is_depthwise &&
      family_of<Device>(plan.kernel).is_tiled()) {
    KernelChoice choice;
    run_merged_gradient<Device>(exec, problem, factor, [&](const GradientProblem& wide) {
      choice = run_gradient_kernel<Device>(exec, wide, plan, stored_pairs);
    });
    return choice;
  }
  if (const auto choose = family_of<Device>(plan.kernel).gradient_family) {
    plan.kernel = choose(problem, plan);
  }
  const KernelFamily<Device>& family = family_of<Device>(plan.kernel);
  GradientTile tile{1, 1};
  if (family.is_tiled() && !plan.is_depthwise) {
    const auto tiles = family.gradient_tiles(problem.scalar);
    plan.tile = plan.tile.value_or(cheapest_tile(tiles, problem));
    tile = tiles.at(*plan.tile);
  }
  const bool cuts = problem.splits == 0;
  if (cuts) {
    cut_into_splits(problem, family.split_rows != nullptr
                                 ? family.split_rows(problem)
                                 : rows_per_split(problem, plan, family.is_tiled(), tile));
  }

  void* const gradient = problem.sums;
  const bool is_double = problem.scalar == ScalarType::f64;
  Buffer<char> parts;
  if (cuts && problem.splits > 1) {
    parts = allocate_bytes<Device>(exec, name,
                                   problem.splits * problem.weight_count() * (is_double ? 8 : 4));
    problem.sums = parts.data;
  }
  if (family.is_tiled()) {
    run_on_pairs<Device>(exec, problem, plan, family, stored_pairs);
  } else {
    tile = family.weight_gradient(exec, problem, plan);
  }
  if (cuts && problem.splits > 1) {
    (is_double ? add_all_splits<double, Device> : add_all_splits<float, Device>)(exec, problem,
                                                                                 gradient);
  }
  const bool has_map = problem.neighbors.table != nullptr;
  return {plan.kernel, has_map ? Algorithm::precomputed : Algorithm::on_the_fly, plan.is_depthwise,
          tile.outputs, tile.inputs};
}

#define INSTANTIATE(Device) LACUNA_COMPILE(run_gradient_kernel<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
