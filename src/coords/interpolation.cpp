#include "coords/interpolation.hpp"

#include "coords/builders.hpp"
#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/halo.hpp"
#include "core/instantiate.hpp"

namespace lacuna {
namespace detail {
namespace {

KOKKOS_INLINE_FUNCTION std::int64_t wrapped(std::int64_t position, const Axis& axis) {
  if (axis.boundary != Boundary::periodic) return position;
  return position - floor_divide(position, axis.extent) * axis.extent;
}

struct Interpolator {
  Probes probes;
  RowFinder index;
  Domain domain;
  RowCount rows;
  Interpolation interpolation;
  std::int32_t* sources;
  double* weights;

  KOKKOS_INLINE_FUNCTION std::int32_t find(std::int32_t batch, const std::int64_t* cell) const {
    Coordinate key{batch, {}};
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t position = wrapped(cell[axis], domain[axis]);
      if (!fits_int32(position)) return not_found;
      key.position[axis] = static_cast<std::int32_t>(position);
    }
    return index.find(key);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    if (row >= rows.get()) return;
    const Coordinate probe = probes.cells[row];
    std::int64_t own[3];
    double lean[3];  // from the centre of the own cell, in cells: -0.5 to 0.5
    for (int axis = 0; axis < 3; ++axis) {
      const std::int32_t factor = probes.factor[axis];
      const double fraction = probes.fractions != nullptr ? probes.fractions[3 * row + axis] : 0.5;
      own[axis] = floor_divide(probe.position[axis], factor);
      lean[axis] =
          (static_cast<double>(probe.position[axis] - own[axis] * factor) + fraction) / factor -
          0.5;
    }
    if (interpolation == Interpolation::nearest) {
      sources[row] = find(probe.batch, own);
      return;
    }
    double total = 0;
    for (int corner = 0; corner < 8; ++corner) {
      std::int64_t cell[3];
      double weight = 1;
      for (int axis = 0; axis < 3; ++axis) {
        const bool is_own = (corner >> axis & 1) == 0;
        const double distance = lean[axis] < 0 ? -lean[axis] : lean[axis];
        cell[axis] = own[axis] + (is_own ? 0 : (lean[axis] < 0 ? -1 : 1));
        weight *= is_own ? 1 - distance : distance;
      }
      const std::int32_t source = weight > 0 ? find(probe.batch, cell) : not_found;
      sources[8 * row + corner] = source;
      weights[8 * row + corner] = weight;
      if (source != not_found) total += weight;
    }
    if (interpolation != Interpolation::trilinear || total == 0) return;
    for (int corner = 0; corner < 8; ++corner) weights[8 * row + corner] /= total;
  }
};

}  // namespace

template <class Device>
std::shared_ptr<Halo<Device>> around_probes(const Exec<Device>& exec, const char* name,
                                            const CoordinateSet<Device>& grid, Probes probes,
                                            const CoordinateSet<Device>& output, bool is_nearest) {
  if (!grid.communicator().is_distributed()) return nullptr;
  const auto storage = allocate_buffer<Coordinate, Device>(exec, name, output.rows(exec));
  Coordinate* const cells = storage.data;
  const Domain domain = grid.domain();
  for_each_index(
      exec, "lacuna::interpolate::coarsen", storage.size, KOKKOS_LAMBDA(std::int64_t row) {
        cells[row].batch = probes.cells[row].batch;
        for (int axis = 0; axis < 3; ++axis) {
          const std::int64_t own =
              floor_divide(probes.cells[row].position[axis], probes.factor[axis]);
          cells[row].position[axis] = static_cast<std::int32_t>(wrapped(own, domain[axis]));
        }
      });
  return plan_halo_around(exec, name, grid, Geometry::submanifold(is_nearest ? 1 : 3), storage,
                          output, probes.factor);
}

template <class Device>
RowMap<Device> interpolation_map(const Exec<Device>& exec, const CoordinateSet<Device>& grid,
                                 const Probes& probes, const CoordinateSet<Device>& output,
                                 Interpolation interpolation) {
  constexpr const char* name = "interpolate";
  const bool is_nearest = interpolation == Interpolation::nearest;
  OwnedLinks links;
  links.rows = row_count(exec, output);
  links.slot_step = links.most_links = is_nearest ? 1 : 8;
  links.may_repeat = !is_nearest;
  const std::int64_t total = links.slot_step * links.rows.bound;
  auto* const sources = links.keep(allocate_buffer<std::int32_t, Device>(exec, name, total));
  double* const weights =
      is_nearest ? nullptr : links.keep(allocate_buffer<double, Device>(exec, name, total));
  links.sources = sources;
  links.weights = weights;
  const auto halo = around_probes(exec, name, grid, probes, output, is_nearest);
  for_each_index(exec, "lacuna::interpolate::find", links.rows.bound,
                 Interpolator{probes, row_finder(exec, grid, halo.get()), grid.domain(), links.rows,
                              interpolation, sources, weights});
  return RowMapState<Device>::make(exec, grid, output, links, {}, halo ? halo->route : nullptr);
}

#define INSTANTIATE_DETAIL(Device)      \
  LACUNA_COMPILE(around_probes<Device>) \
  LACUNA_COMPILE(interpolation_map<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class Device>
RowMap<Device> detail::link_finer_cells(const Exec<Device>& exec,
                                        const CoordinateSet<Device>& coarse, Index3 factor,
                                        const CoordinateSet<Device>& fine,
                                        Interpolation interpolation) {
  require_three_axes("upsample", coarse.domain(), "use unpool() with a 4D geometry");
  check_target("upsample", coarse, Geometry::transposed(1, factor), fine);
  return RowMapState<Device>::cached(coarse, fine, Geometry::transposed(1, factor),
                                     MapKind::finer_cells, static_cast<int>(interpolation), [&] {
                                       return interpolation_map(
                                           exec, coarse, {cells_of(exec, fine), nullptr, factor},
                                           fine, interpolation);
                                     });
}

#define INSTANTIATE(Device) LACUNA_COMPILE(detail::link_finer_cells<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
