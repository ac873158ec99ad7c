#include "coords/builders.hpp"
#include "coords/describe.hpp"
#include "coords/interpolation.hpp"
#include "coords/level.hpp"
#include "coords/neighbor_table.hpp"
#include "coords/set_access.hpp"
#include "coords/sharding/halo.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "prolong";
/// The parent, and then its two neighbours on each axis.
constexpr int slope_links = 7;

/// Links a fine row, and tells whether it has a parent.
struct LinkParent {
  const Coordinate* cells;
  Index3 ratio;
  RowFinder coarse;
  TapRelation around;  ///< of a 3x3x3 window on the coarse grid
  std::int32_t* sources;
  double* weights;  ///< null for the parent alone

  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int32_t beside(const Coordinate& parent, int axis,
                                                           int step) const {
    Index3 tap = 1;
    tap[axis] += step;
    Coordinate cell;
    return around.input_cell(parent, tap, cell) ? coarse.find(cell) : +not_found;
  }

  KOKKOS_INLINE_FUNCTION bool operator()(std::int64_t row) const {
    Coordinate parent = cells[row];
    for (int axis = 0; axis < 3; ++axis) {
      parent.position[axis] =
          static_cast<std::int32_t>(floor_divide(parent.position[axis], ratio[axis]));
    }
    const std::int64_t first = weights != nullptr ? slope_links * row : row;
    sources[first] = coarse.find(parent);
    if (weights == nullptr) return sources[first] != not_found;
    weights[first] = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t place =
          cells[row].position[axis] - std::int64_t{parent.position[axis]} * ratio[axis];
      const double lean = (static_cast<double>(place) + 0.5) / ratio[axis] - 0.5;
      const std::int32_t low = lean != 0 ? beside(parent, axis, -1) : +not_found;
      const std::int32_t high = lean != 0 ? beside(parent, axis, 1) : +not_found;
      const double share = low != not_found && high != not_found ? lean / 2 : lean;
      const std::int64_t link = first + 1 + 2 * axis;
      sources[link] = low;
      sources[link + 1] = high;
      weights[link] = -share;
      weights[link + 1] = share;
      // The parent stands in for a neighbour that is inactive.
      weights[first] += (high == not_found ? share : 0) - (low == not_found ? share : 0);
    }
    return sources[first] != not_found;
  }
};

template <class Device>
RowMap<Device> make_map(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                        const CoordinateSet<Device>& fine, Index3 ratio, bool has_slopes) {
  static_cast<void>(coarse.rows(exec));  // a deferred fault would look like a missing parent
  const std::int32_t rows = fine.rows(exec);
  OwnedLinks links;
  links.rows = {rows};
  links.slot_step = links.most_links = has_slopes ? slope_links : 1;
  links.may_repeat = has_slopes;
  if (!has_slopes) links.divisor = ratio[0] * ratio[1] * ratio[2];
  const std::int64_t total = links.slot_step * rows;
  auto* const sources = links.keep(allocate_buffer<std::int32_t, Device>(exec, name, total));
  double* const weights =
      has_slopes ? links.keep(allocate_buffer<double, Device>(exec, name, total)) : nullptr;
  links.sources = sources;
  links.weights = weights;

  const Coordinate* const cells = cells_of(exec, fine);
  const auto halo = around_probes(exec, name, coarse, {cells, nullptr, ratio}, fine, !has_slopes);
  const TapRelation around =
      make_relation(Geometry::submanifold(3), coarse.domain(), coarse.domain());
  const std::int64_t orphan = first_failure(
      exec, "lacuna::prolong::find", rows,
      LinkParent{cells, ratio, row_finder(exec, coarse, halo.get()), around, sources, weights});
  if (orphan < rows) {
    fail(name, "the fine cell ", describe(read_back(exec, cells + orphan)),
         " lies in no active coarse cell, expected the coarse level to cover it");
  }
  return RowMapState<Device>::make(exec, coarse, fine, links, {}, halo ? halo->route : nullptr);
}

}  // namespace

template <class Device>
Index3 refinement_ratio(const CoordinateSet<Device>& coarse, const CoordinateSet<Device>& fine) {
  for (const auto* const set : {&coarse, &fine}) {
    require_three_axes(name, set->domain(), "levels of refinement have three");
    if (is_list(*set)) fail(name, "got a list of rows, expected a set on a grid");
  }
  Index3 ratio;
  bool is_whole = true;
  double children = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t wide = std::int64_t{coarse.stride()[axis]} * fine.refinement()[axis];
    const std::int64_t narrow = std::int64_t{fine.stride()[axis]} * coarse.refinement()[axis];
    const std::int64_t quotient = wide / narrow;
    is_whole = is_whole && wide % narrow == 0;
    children *= static_cast<double>(quotient);
    ratio[axis] = static_cast<std::int32_t>(quotient);
  }
  if (!is_whole || children == 1 || children > Geometry::max_taps) {
    fail(name, "got the strides ", describe(Level(coarse)), " for the coarse level and ",
         describe(Level(fine)), " for the fine one, expected whole ratios that give a coarse cell ",
         "2 to ", Geometry::max_taps, " fine ones; see SetOptions::stride and refinement");
  }
  const Geometry coarsening = Geometry::strided(ratio, ratio, 0, 1, Support::floor);
  check_target(name, fine, coarsening, coarse);
  if (const Domain expected = coarsening.output_domain(fine.domain());
      coarse.domain() != expected) {
    fail(name, "got a coarse level on ", describe(coarse.domain()), ", expected ",
         describe(expected), ": the fine level's ", describe(fine.domain()), " divided by ",
         describe(ratio));
  }
  return ratio;
}

template <class Device>
RowMap<Device> link_parents(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                            const CoordinateSet<Device>& fine, bool has_slopes) {
  const Index3 ratio = refinement_ratio(coarse, fine);
  return RowMapState<Device>::cached(
      coarse, fine, Geometry::transposed(1, ratio), MapKind::parents, has_slopes ? 1 : 0,
      [&] { return make_map(exec, coarse, fine, ratio, has_slopes); });
}

#define INSTANTIATE(Device)                \
  LACUNA_COMPILE(refinement_ratio<Device>) \
  LACUNA_COMPILE(link_parents<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
