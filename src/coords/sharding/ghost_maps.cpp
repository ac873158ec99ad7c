#include <lacuna/coords/ghosts.hpp>

#include "coords/interpolation.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/halo.hpp"
#include "core/copy_rows.hpp"
#include "core/instantiate.hpp"
#include "core/select.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class Device>
OwnedLinks same_rows(const Exec<Device>& exec, std::int32_t rows) {
  const auto storage = allocate_buffer<std::int32_t, Device>(exec, "ghost_map", rows);
  std::int32_t* const sources = storage.data;
  for_each_index(
      exec, "lacuna::ghost_map", rows,
      KOKKOS_LAMBDA(std::int64_t row) { sources[row] = static_cast<std::int32_t>(row); });
  return single_links({rows}, storage);
}

}  // namespace
}  // namespace detail

template <class Device>
RowMap<Device> ghost_map(const Exec<Device>& exec, const KernelMap<Device>& map) {
  using namespace detail;
  using State = RowMapState<Device>;
  constexpr const char* name = "ghost_map";
  const CoordinateSet<Device>& input = map.input();
  if (!input.communicator().is_distributed()) {
    return State::make(exec, input, input, same_rows<Device>(exec, input.rows(exec)));
  }
  return checked_call<Device>(exec, name, {input, map.output()}, {setting_of(map.geometry())}, [&] {
    const auto halo = cached_halo(exec, name, input, map.geometry(), map.output());
    const CoordinateSet<Device> all = extend(exec, input, *halo);
    return State::cached(input, all, map.geometry(), MapKind::ghosts, 0, [&] {
      return State::make(exec, input, all, same_rows<Device>(exec, all.capacity()), {},
                         halo->route);
    });
  });
}

template <class Device>
GhostLayer<Device> ghost_layer(const Exec<Device>& exec, const CoordinateSet<Device>& cells,
                               const RowMask<Device>& is_owned, const SetOptions& options) {
  using namespace detail;
  constexpr const char* name = "ghost_layer";
  return collective_call(options.communicator, [&]() -> GhostLayer<Device> {
    for (const Domain& domain : {cells.domain(), options.domain}) {
      require_three_axes(name, domain, "ghost_map() takes such a grid");
    }
    if (cells.communicator().is_distributed() || is_list(cells)) {
      fail(name, "got a distributed set or a list, expected cells on this rank alone");
    }
    if (is_owned.extent(0) != static_cast<std::size_t>(cells.capacity())) {
      fail(name, "got a mask of ", is_owned.extent(0), " rows, expected ", cells.capacity());
    }
    const auto rows =
        select_indices<Device>(exec, name, cells.rows(exec), IsMarked{is_owned.data()});
    const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, rows.size, 4);
    copy_rows<Device>(exec, {cells_of(exec, cells), rows.data}, {coordinates.data()}, rows.size,
                      sizeof(Coordinate));
    const auto owned = checked_set<Device>(exec, coordinates, options);
    return {owned,
            RowMapState<Device>::make(exec, cells, owned, single_links({owned.capacity()}, rows)),
            interpolation_map(exec, owned, {cells_of(exec, cells)}, cells, Interpolation::nearest)};
  });
}

#define INSTANTIATE(Device)         \
  LACUNA_COMPILE(ghost_map<Device>) \
  LACUNA_COMPILE(ghost_layer<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
