// Sets made from the rows of others, and the maps between sets that share coordinates.

#include <lacuna/coords/join.hpp>
#include <lacuna/coords/row_list.hpp>

#include "coords/ancestors.hpp"
#include "coords/builders.hpp"
#include "coords/describe.hpp"
#include "coords/level.hpp"
#include "coords/links.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/halo.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"
#include "distributed/collectives.hpp"

namespace lacuna {
namespace detail {
namespace {

/// Keeps rows by whichever of its tests are set.
struct RowFilter {
  const Coordinate* cells = nullptr;
  const std::uint8_t* mask = nullptr;
  bool has_box = false;
  Index3 low;
  Index3 high;
  RowFinder other;
  bool wants_absent = false;

  KOKKOS_INLINE_FUNCTION std::int32_t operator()(std::int64_t row) const {
    const Coordinate cell = cells[row];
    bool is_kept = mask == nullptr || mask[row] != 0;
    for (int axis = 0; axis < 3 && has_box; ++axis) {
      is_kept = is_kept && cell.position[axis] >= low[axis] && cell.position[axis] < high[axis];
    }
    if (other.own.slots != nullptr) is_kept = (other.find(cell) == not_found) == wants_absent;
    return is_kept ? 1 : 0;
  }
};

struct Selection {
  const Coordinate* cells;
  std::int32_t rows;
  Buffer<std::int32_t> places;  ///< for each row, and one more: the kept rows before it
  std::int32_t count;
};

template <class Device>
Selection select(const Exec<Device>& exec, const char* name, const CoordinateSet<Device>& set,
                 RowFilter filter) {
  const std::int32_t rows = set.rows(exec);
  filter.cells = cells_of(exec, set);
  const auto places = allocate_buffer<std::int32_t, Device>(exec, name, rows + 1);
  exclusive_sum(exec, "lacuna::select::number", rows, places.data, filter);
  return {filter.cells, rows, places, read_back(exec, places.data + rows)};
}

/// Copies the kept cells, and notes where each came from and went to, if those lists are given.
template <class Space>
void pack(const Space& exec, const Selection& selection, Coordinate* kept, std::int32_t* sources,
          std::int32_t* targets) {
  const std::int32_t* const places = selection.places.data;
  const Coordinate* const cells = selection.cells;
  for_each_index(
      exec, "lacuna::select::pack", selection.rows, KOKKOS_LAMBDA(std::int64_t row) {
        const bool is_kept = places == nullptr || places[row + 1] > places[row];
        const auto place = static_cast<std::int32_t>(places == nullptr ? row : places[row]);
        if (targets != nullptr) targets[row] = is_kept ? place : not_found;
        if (!is_kept) return;
        kept[place] = cells[row];
        if (sources != nullptr) sources[place] = static_cast<std::int32_t>(row);
      });
}

template <class Device>
RowMap<Device> subset_map(const Exec<Device>& exec, const char* name,
                          const CoordinateSet<Device>& input, const RowFilter& filter) {
  finish_checks(exec, input);
  const Selection selection = select(exec, name, input, filter);
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, selection.count, 4);
  const auto sources = allocate_buffer<std::int32_t, Device>(exec, name, selection.count);
  const auto targets = allocate_buffer<std::int32_t, Device>(exec, name, selection.rows);
  pack(exec, selection, as_rows(coordinates.data()), sources.data, targets.data);
  CoordinateSet<Device> output = input;
  if (Access::state(input)->is_row_list()) {
    output = row_list<Device>(exec, selection.count, input.communicator());
  } else if (on_any_rank(input.communicator(), name, selection.count != selection.rows)) {
    output = trusted_set<Device>(exec, coordinates, Access::state(input)->options);
    inherit_ancestors(output, input);
    Access::state(output)->placement = Access::state(input)->placement;
  }
  return RowMapState<Device>::make(exec, input, output, single_links({selection.count}, sources),
                                   [rows = selection.rows, targets](const Exec<Device>&) {
                                     return single_links({rows}, targets);
                                   });
}

template <class Device>
OwnedLinks find_rows(const Exec<Device>& exec, RowFinder index,
                     const CoordinateSet<Device>& target) {
  const RowCount rows = row_count(exec, target);
  const Coordinate* const cells = cells_of(exec, target);
  const auto storage = allocate_buffer<std::int32_t, Device>(exec, "reindex", rows.bound);
  std::int32_t* const sources = storage.data;
  for_each_index(
      exec, "lacuna::reindex::find", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row < rows.get()) sources[row] = index.find(cells[row]);
      });
  return single_links(rows, storage);
}

/// The rows of `source` on other ranks that lie at this rank's cells of `target`, or null.
template <class Device>
std::shared_ptr<Halo<Device>> halo_at(const Exec<Device>& exec, const char* name,
                                      const CoordinateSet<Device>& source,
                                      const CoordinateSet<Device>& target) {
  const Geometry same_cell = Geometry::submanifold(1);
  return needs_halo(source, same_cell, target) ? cached_halo(exec, name, source, same_cell, target)
                                               : nullptr;
}

template <class Device>
void check_comparable(const char* name, const CoordinateSet<Device>& a,
                      const CoordinateSet<Device>& b) {
  check_same_ranks(name, a, b);
  if (!same_coords(a, b) && (Access::state(a)->is_list || Access::state(b)->is_list)) {
    fail(name, "got ", a.capacity(), " and ", b.capacity(),
         " rows, some with no place on a grid; expected two grids, or the same list of rows");
  }
  if (a.axes() != b.axes()) {
    fail(name, "got sets with ", a.axes(), " and ", b.axes(), " axes, expected the same number");
  }
  if (a.batch_size() != b.batch_size() || Level(a) != Level(b)) {
    fail(name, "got batch sizes ", a.batch_size(), " and ", b.batch_size(), ", and strides ",
         describe(Level(a)), " and ", describe(Level(b)), "; expected equal ones");
  }
}

}  // namespace

Domain covering_domain(Domain a, const Domain& b) {
  for (int axis = 0; axis < a.axes(); ++axis) {
    if (a[axis].boundary == Boundary::bounded && b[axis].boundary == Boundary::bounded) {
      a[axis].extent = larger(a[axis].extent, b[axis].extent);
    } else if (a[axis] != b[axis]) {
      fail("join", "axis ", axis, " is ", describe(a[axis]), " and ", describe(b[axis]),
           ", expected one kind of boundary and one period");
    }
  }
  return a;
}

}  // namespace detail

template <class Device>
RowMap<Device> detail::link_equal_cells(const Exec<Device>& exec,
                                        const CoordinateSet<Device>& input,
                                        const CoordinateSet<Device>& target) {
  check_comparable("reindex", input, target);
  using State = RowMapState<Device>;
  const auto make = [&] {
    const auto halo = halo_at(exec, "reindex", input, target);
    const OwnedLinks links = find_rows(exec, row_finder(exec, input, halo.get()), target);
    if (input.communicator().is_distributed())
      return State::make(exec, input, target, links, {}, halo ? halo->route : nullptr);
    return State::make(exec, input, target, links, [input, target](const Exec<Device>& later) {
      return find_rows(later, {hash_index(later, target)}, input);
    });
  };
  return State::cached(input, target, Geometry::submanifold(1), MapKind::equal_cells, 0, make);
}

template <class Device>
RowMap<Device> prune_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                         const RowMask<Device>& keep) {
  return detail::checked_call<Device>(exec, "prune", {input}, {}, [&] {
    if (keep.extent(0) != static_cast<std::size_t>(input.capacity())) {
      detail::fail("prune", "got a mask of ", keep.extent(0), " rows, expected ", input.capacity());
    }
    detail::RowFilter filter;
    filter.mask = keep.data();
    return detail::subset_map(exec, "prune", input, filter);
  });
}

template <class Device>
RowMap<Device> detail::link_box(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                Index3 low, Index3 high) {
  require_three_axes("crop", input.domain(), "prune() keeps any rows that you choose");
  if (low[0] > high[0] || low[1] > high[1] || low[2] > high[2]) {
    fail("crop", "got a box from ", describe(low), " to ", describe(high),
         ", expected no end below its start");
  }
  return subset_map(exec, "crop", input, {nullptr, nullptr, true, low, high, {}, false});
}

template <class Device>
CoordinateSet<Device> detail::join_sets(const Exec<Device>& exec, const CoordinateSet<Device>& left,
                                        const CoordinateSet<Device>& right, Join join) {
  constexpr const char* name = "join";
  check_comparable(name, left, right);
  SetOptions options = Access::state(left)->options;
  options.domain = covering_domain(left.domain(), right.domain());
  if (join == Join::left || same_coords(left, right)) return left;
  if (join == Join::right) return right;

  static_cast<void>(right.rows(exec));
  RowFilter filter;
  filter.wants_absent = join == Join::outer;
  const CoordinateSet<Device>& other = join == Join::outer ? left : right;
  const auto halo = halo_at(exec, name, other, join == Join::outer ? right : left);
  filter.other = row_finder(exec, other, halo.get());
  if (join == Join::inner) return subset_map(exec, name, left, filter).output();

  const Selection all{cells_of(exec, left), left.rows(exec), {}, 0};
  const Selection extra = select(exec, name, right, filter);
  if (!on_any_rank(left.communicator(), name, extra.count > 0) && options.domain == left.domain())
    return left;
  const std::int64_t rows = std::int64_t{all.rows} + extra.count;
  if (rows > CoordinateSet<Device>::max_rows) {
    fail(name, "the result has ", rows, " rows, expected at most ",
         CoordinateSet<Device>::max_rows);
  }
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, rows, 4);
  pack(exec, all, as_rows(coordinates.data()), nullptr, nullptr);
  pack(exec, extra, as_rows(coordinates.data()) + all.rows, nullptr, nullptr);
  auto joined = trusted_set<Device>(exec, coordinates, options);
  inherit_ancestors(joined, left);
  inherit_ancestors(joined, right);
  return joined;
}

#define INSTANTIATE(Device)                        \
  LACUNA_COMPILE(detail::link_equal_cells<Device>) \
  LACUNA_COMPILE(prune_map<Device>)                \
  LACUNA_COMPILE(detail::link_box<Device>)         \
  LACUNA_COMPILE(detail::join_sets<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
