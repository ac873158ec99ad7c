// A plan takes three messages between neighbours. A rank says in which boxes its outputs read, the
// owners offer the bricks that they have there, and it answers with the cells that it needs.

#include "coords/sharding/halo.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/ownership.hpp"
#include "core/copy_rows.hpp"
#include "core/instantiate.hpp"
#include "core/select.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

/// Marks the rows that a cell on the other side of a geometry is paired with.
struct MarkPartners {
  TapRelation relation;
  FourthRelation fourth;
  bool to_fine;
  Bricks bricks;
  std::uint8_t* marks;

  /// True if there is one.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION bool operator()(const Coordinate& from) const {
    bool has_any = false;
    Coordinate cell = from;
    Coordinate last_key{-1, {}};
    Bricks::Brick brick;
    const auto follow = [&](int axis, int tap) {
      std::int64_t to = 0;
      const bool exists = relation.axes[axis].follow(to_fine, from.position[axis], tap, to);
      cell.position[axis] = static_cast<std::int32_t>(to);
      return exists && fits_int32(to);
    };
    for (int line = 0; line < fourth.along.taps * relation.axes[0].taps; ++line) {
      const int step = line / relation.axes[0].taps;
      if (fourth.steps && !fourth.follow(to_fine, from.batch, step, cell.batch)) continue;
      if (!follow(0, line % relation.axes[0].taps)) continue;
      for (int t1 = 0; t1 < relation.axes[1].taps; ++t1) {
        const int length = follow(1, t1) ? relation.axes[2].taps : 0;
        for (int t2 = 0; t2 < length; ++t2) {
          if (!follow(2, t2)) continue;
          if (brick_of(cell) != last_key) brick = bricks.find(last_key = brick_of(cell));
          if ((brick.cells & bit_of(cell)) == 0) continue;
          marks[bricks.member(brick, bit_of(cell))] = 1;
          has_any = true;
        }
      }
    }
    return has_any;
  }
};

template <class Device>
MarkPartners marker(const CoordinateSet<Device>& input, const Geometry& geometry,
                    const Domain& output, bool marks_inputs, const Territory<Device>& marked,
                    std::uint8_t* marks) {
  return {make_relation(geometry, input.domain(), output),
          make_fourth_relation(geometry, input.domain(), output, input.batch_size()),
          marks_inputs != geometry.is_transposed(), marked.bricks(), marks};
}

template <class Device>
Buffer<std::uint8_t> cleared_marks(const Exec<Device>& exec, std::int32_t rows) {
  auto marks = allocate_buffer<std::uint8_t, Device>(exec, name, rows);
  fill<Device>(exec, {{marks.data, rows, 0}});
  return marks;
}

/// For each offered brick, the cells that an output reads.
template <class Device>
ByRank<std::uint64_t> choose_ghosts(const Exec<Device>& exec, const ByRank<BrickCells>& offers,
                                    MarkPartners mark_readers) {
  const auto on_device = upload<Device>(exec, name, joined(offers));
  const auto storage = allocate_buffer<std::uint64_t, Device>(exec, name, on_device.size);
  const ListedBricks offered{on_device.data};
  std::uint64_t* const masks = storage.data;
  fill<Device>(exec, {{masks, 8 * storage.size, 0}});
  for_each_index(
      exec, "lacuna::plan_halo::choose", 64 * storage.size, KOKKOS_LAMBDA(std::int64_t i) {
        if (offered.has_cell(i) && mark_readers(offered.cell(i)))
          Kokkos::atomic_fetch_or(masks + i / 64, ListedBricks::bit(i));
      });
  const std::vector<std::uint64_t> all = download<Device>(exec, masks, storage.size);
  ByRank<std::uint64_t> chosen;
  auto next = all.begin();
  for (const auto& [rank, list] : offers) {
    const auto first = next;
    chosen[rank].assign(first, next += static_cast<std::ptrdiff_t>(list.size()));
  }
  return chosen;
}

/// The chosen cells of some offers. Each brick's tag is the number of cells before it.
struct Chosen {
  std::vector<BrickCells> bricks;
  RowsByRank rows;

  Chosen(const ByRank<BrickCells>& offers, const ByRank<std::uint64_t>& masks) {
    std::int64_t before = 0;
    for (const auto& [rank, list] : offers) {
      const std::vector<std::uint64_t>& own = masks.at(rank);
      const std::int64_t first = before;
      for (std::size_t i = 0; i < list.size(); ++i) {
        const std::uint64_t cells = list[i].cells & own.at(i);
        if (cells != 0) bricks.push_back({list[i].brick, cells, before});
        before += count_bits(cells);
      }
      rows[rank] = before - first;
    }
  }
};

/// Writes their cells, or else their rows in `own`.
template <class Device>
void expand(const Exec<Device>& exec, const Chosen& chosen, Coordinate* cells, Bricks own,
            std::int32_t* rows) {
  const auto on_device = upload<Device>(exec, name, chosen.bricks);
  const ListedBricks listed{on_device.data};
  for_each_index(
      exec, "lacuna::plan_halo::expand", 64 * on_device.size, KOKKOS_LAMBDA(std::int64_t i) {
        if (!listed.has_cell(i)) return;
        const std::int64_t place = listed.at(i).tag + listed.cells_before(i);
        if (cells != nullptr) {
          cells[place] = listed.cell(i);
        } else {
          rows[place] = own.member(own.find(listed.at(i).brick), ListedBricks::bit(i));
        }
      });
}

/// The outputs of a plan.
template <class Device>
struct Readers {
  const Territory<Device>& territory;
  std::int32_t rows;
  Domain domain;
  Placement placement;
};

template <class Device>
std::shared_ptr<Halo<Device>> plan_halo(const Exec<Device>& exec, const char* operation,
                                        const CoordinateSet<Device>& input,
                                        const Geometry& geometry, const Readers<Device>& output) {
  const Region region("lacuna::plan_halo");
  const Communicator& ranks = input.communicator();
  agree_on(ranks, operation, geometry);
  const Territory<Device>& own = territory_of(exec, input);
  const Footprint held{own.boxes, placement_of(exec, operation, input)};
  const Offers offers =
      exchange_offers(exec, ranks, operation, own,
                      inquire(ranks, operation, Topology(input.domain()), held, geometry,
                              {output.territory.boxes, output.placement}, false));

  const auto halo = std::make_shared<Halo<Device>>();
  ByRank<std::uint64_t> needed;
  if (!offers.received.empty()) {
    halo->is_on_rim = cleared_marks<Device>(exec, output.rows);
    needed = choose_ghosts<Device>(
        exec, offers.received,
        marker(input, geometry, output.domain, false, output.territory, halo->is_on_rim.data));
  }
  const Chosen ghosts(offers.received, needed);
  const Chosen sent(offers.sent, exchange_with(ranks, operation, needed, ranks_in(offers.sent)));

  Route route = make_route(ranks, operation, input.rows(exec), sent.rows, ghosts.rows);
  route.sent_rows = allocate_buffer<std::int32_t, Device>(exec, name, route.sent_rows.size);
  expand<Device>(exec, sent, nullptr, own.bricks(), route.sent_rows.data);
  if (route.ghost_rows > 0) {
    const auto cells = allocate_matrix<std::int32_t, Device>(exec, name, route.ghost_rows, 4);
    expand<Device>(exec, ghosts, as_rows(cells.data()), own.bricks(), nullptr);
    halo->ghosts = trusted_set<Device>(exec, cells, on_this_rank(input));
  }
  halo->route = std::make_shared<Route>(std::move(route));
  halo->origin.record(exec);
  return halo;
}

/// Some rows of `source`, or all if the list is null, and then any ghosts.
template <class Device>
CoordinateSet<Device> local_set(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                                const Buffer<std::int32_t>& list,
                                const std::optional<CoordinateSet<Device>>& ghosts) {
  const std::int32_t more = ghosts ? ghosts->capacity() : 0;
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, list.size + more, 4);
  Coordinate* const cells = as_rows(coordinates.data());
  copy_rows<Device>(exec, {cells_of(exec, source), list.data}, {cells}, list.size,
                    sizeof(Coordinate));
  if (ghosts) {
    copy_rows<Device>(exec, {cells_of(exec, *ghosts)}, {cells + list.size}, more,
                      sizeof(Coordinate));
  }
  return trusted_set<Device>(exec, coordinates, on_this_rank(source));
}

}  // namespace

template <class Device>
bool needs_halo(const CoordinateSet<Device>& input, const Geometry& geometry,
                const CoordinateSet<Device>& output) {
  return input.communicator().is_distributed() &&
         !(geometry.taps() == 1 && is_own_mirror(input, geometry, output));
}

template <class Device>
std::shared_ptr<Halo<Device>> cached_halo(const Exec<Device>& exec, const char* operation,
                                          const CoordinateSet<Device>& input,
                                          const Geometry& geometry,
                                          const CoordinateSet<Device>& output) {
  SetState<Device>& state = state_on(exec, input);
  {
    const std::lock_guard<std::recursive_mutex> lock(state.mutex);
    if (auto halo = state.halos.find(geometry, Access::state(output))) {
      halo->origin.make_visible_to(exec);
      return halo;
    }
  }
  const Placement placement = placement_of(exec, operation, output);
  const auto halo = plan_halo<Device>(
      exec, operation, input, geometry,
      {territory_of(exec, output), output.rows(exec), output.domain(), placement});
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  state.halos.add(geometry, Access::state(output), halo, Stamp(input.communicator()));
  return halo;
}

template <class Device>
std::shared_ptr<Halo<Device>> plan_halo_around(const Exec<Device>& exec, const char* operation,
                                               const CoordinateSet<Device>& input,
                                               const Geometry& geometry,
                                               const Buffer<Coordinate>& cells,
                                               const CoordinateSet<Device>& finer, Index3 factor) {
  const Communicator& ranks = input.communicator();
  Placement placement;
  if (finer.communicator() == ranks && !is_list(finer)) {
    placement =
        place_outputs(ranks, placement_of(exec, operation, finer), Geometry::strided(1, factor));
  }
  const auto rows = static_cast<std::int32_t>(cells.size);
  const auto territory = survey<Device>(exec, cells.data, rows, territory_of(exec, input).fold);
  return plan_halo<Device>(exec, operation, input, geometry,
                           {*territory, rows, input.domain(), placement});
}

template <class Device>
const typename Halo<Device>::Rim* rim_of(const Exec<Device>& exec, Halo<Device>& halo,
                                         const CoordinateSet<Device>& input,
                                         const Geometry& geometry,
                                         const CoordinateSet<Device>& output) {
  if (!halo.ghosts) return nullptr;
  if (halo.rim) return &*halo.rim;
  const auto output_rows =
      select_indices<Device>(exec, name, output.rows(exec), IsMarked{halo.is_on_rim.data});
  const auto outputs = local_set<Device>(exec, output, output_rows, std::nullopt);

  const auto is_read = cleared_marks<Device>(exec, input.rows(exec));
  const MarkPartners mark_inputs =
      marker(input, geometry, output.domain(), true, territory_of(exec, input), is_read.data);
  const Coordinate* const cells = cells_of(exec, outputs);
  for_each_index(
      exec, "lacuna::plan_halo::rim", output_rows.size,
      KOKKOS_LAMBDA(std::int64_t i) { static_cast<void>(mark_inputs(cells[i])); });
  const auto input_rows =
      select_indices<Device>(exec, name, input.rows(exec), IsMarked{is_read.data});
  halo.rim = {outputs, local_set(exec, input, input_rows, halo.ghosts), output_rows, input_rows};
  halo.is_on_rim = {};
  halo.origin.record(exec);
  return &*halo.rim;
}

template <class Device>
CoordinateSet<Device> extend(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                             Halo<Device>& halo) {
  if (!halo.extended)
    halo.extended = local_set(exec, source, {nullptr, halo.route->own_rows, nullptr}, halo.ghosts);
  return *halo.extended;
}

template <class Device>
RowFinder row_finder(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                     const Halo<Device>* halo) {
  if (halo == nullptr || !halo->ghosts) return {hash_index(exec, source)};
  return {hash_index(exec, source), hash_index(exec, *halo->ghosts), halo->route->own_rows};
}

#define INSTANTIATE(Device)                \
  LACUNA_COMPILE(needs_halo<Device>)       \
  LACUNA_COMPILE(cached_halo<Device>)      \
  LACUNA_COMPILE(plan_halo_around<Device>) \
  LACUNA_COMPILE(rim_of<Device>)           \
  LACUNA_COMPILE(extend<Device>)           \
  LACUNA_COMPILE(row_finder<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
