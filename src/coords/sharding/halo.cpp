#include "coords/sharding/halo.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/ownership.hpp"
#include "core/copy_rows.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

/// `records` are ordered by `peer`.
std::vector<PeerRows> rows_by_peer(const std::vector<BrickCells>& records,
                                   std::int32_t BrickCells::*peer) {
  std::vector<PeerRows> ranges;
  for (const BrickCells& record : records) {
    if (ranges.empty() || ranges.back().peer != record.*peer)
      ranges.push_back({record.*peer, 0, 0});
    ranges.back().count += count_bits(record.cells);
  }
  return ranges;
}

}  // namespace

template <class Device>
bool needs_halo(const CoordinateSet<Device>& input, const Geometry& geometry,
                const CoordinateSet<Device>& output) {
  return input.communicator().is_distributed() &&
         !(geometry.taps() == 1 && is_own_mirror(input, geometry, output));
}

template <class Device>
std::shared_ptr<Halo<Device>> plan_halo(const Exec<Device>& exec, const char* operation,
                                        const CoordinateSet<Device>& source,
                                        const CellMasks& wanted) {
  Directory::Matches matches = directory_of(exec, operation, source).match(operation, wanted);
  Route route = make_route(source.communicator(), operation, source.rows(exec),
                           rows_by_peer(matches.to_send, &BrickCells::asker),
                           rows_by_peer(matches.to_receive, &BrickCells::owner));
  route.sent_rows = rows_at(exec, operation, source, list_cells(matches.to_send));
  return std::make_shared<Halo<Device>>(Halo<Device>{
      std::make_shared<Route>(std::move(route)), std::move(matches.to_receive), {}, {}});
}

template <class Device>
std::shared_ptr<Halo<Device>> cached_halo(const Exec<Device>& exec, const char* operation,
                                          const CoordinateSet<Device>& input,
                                          const Geometry& geometry,
                                          const CoordinateSet<Device>& output) {
  SetState<Device>& state = state_on(exec, input);
  {
    const std::lock_guard<std::recursive_mutex> lock(state.mutex);
    if (auto halo = state.halos.find(geometry, Access::state(output))) return halo;
  }
  const Region region("lacuna::plan_halo");
  agree_on(input.communicator(), operation, geometry);
  const TapRelation relation = make_relation(geometry, input.domain(), output.domain());
  const FourthRelation fourth =
      make_fourth_relation(geometry, input.domain(), output.domain(), input.batch_size());
  const auto halo = plan_halo(exec, operation, input,
                              directory_of(exec, operation, output).own().inputs(relation, fourth));
  agree(input.communicator(), operation, "their halos");  // so that all ranks cache it, or none
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  state.halos.add(geometry, Access::state(output), halo);
  return halo;
}

template <class Device>
const typename Halo<Device>::Rim* rim_of(const Exec<Device>& exec, Halo<Device>& halo,
                                         const CoordinateSet<Device>& input,
                                         const Geometry& geometry,
                                         const CoordinateSet<Device>& output) {
  if (halo.ghosts.empty()) return nullptr;
  if (halo.rim) return &*halo.rim;
  const TapRelation relation = make_relation(geometry, input.domain(), output.domain());
  const FourthRelation fourth =
      make_fourth_relation(geometry, input.domain(), output.domain(), input.batch_size());
  const auto readers = CellMasks(halo.ghosts)
                           .outputs(relation, fourth)
                           .shared_with(Access::state(output)->directory->own());
  const auto read = CellMasks(readers)
                        .inputs(relation, fourth)
                        .shared_with(Access::state(input)->directory->own());

  const std::vector<Coordinate> outputs = list_cells(readers);
  const std::vector<Coordinate> ghosts = list_cells(halo.ghosts);
  std::vector<Coordinate> inputs = list_cells(read);
  const auto input_rows = rows_at(exec, name, input, inputs);
  inputs.insert(inputs.end(), ghosts.begin(), ghosts.end());
  halo.rim = {set_of<Device>(exec, name, outputs, on_this_rank(output)),
              set_of<Device>(exec, name, inputs, on_this_rank(input)),
              set_of<Device>(exec, name, ghosts, on_this_rank(input)),
              rows_at(exec, name, output, outputs), input_rows};
  return &*halo.rim;
}

template <class Device>
Extended<Device> extend(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                        Halo<Device>& halo) {
  const Route& route = *halo.route;
  if (halo.ghosts.empty()) return {source, halo.route};
  if (!halo.extended) {
    const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, route.all_rows(), 4);
    Coordinate* const cells = as_rows(coordinates.data());
    copy_rows<Device>(exec, {cells_of(exec, source)}, {cells}, route.own_rows, sizeof(Coordinate));
    upload_bytes<Device>(exec, list_cells(halo.ghosts).data(), cells + route.own_rows,
                         route.ghost_rows * sizeof(Coordinate));
    halo.extended = trusted_set<Device>(exec, coordinates, on_this_rank(source));
  }
  return {*halo.extended, halo.route};
}

template <class Device>
Extended<Device> extend_for(const Exec<Device>& exec, const char* operation,
                            const CoordinateSet<Device>& input, const Geometry& geometry,
                            const CoordinateSet<Device>& output) {
  if (!needs_halo(input, geometry, output)) return {input, nullptr};
  return extend(exec, input, *cached_halo(exec, operation, input, geometry, output));
}

#define INSTANTIATE(Device)           \
  LACUNA_COMPILE(needs_halo<Device>)  \
  LACUNA_COMPILE(plan_halo<Device>)   \
  LACUNA_COMPILE(cached_halo<Device>) \
  LACUNA_COMPILE(rim_of<Device>)      \
  LACUNA_COMPILE(extend<Device>)      \
  LACUNA_COMPILE(extend_for<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
