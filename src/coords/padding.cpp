// Each row of the target proposes the cells that it reads and the input lacks. Repeats are dropped,
// first on each rank and then between ranks. Each cell that is left looks up its image, and is
// dropped too if that leaves it without a value.

#include "coords/padding.hpp"

#include "coords/describe.hpp"
#include "coords/neighbor_table.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/halo.hpp"
#include "coords/sharding/ownership.hpp"
#include "core/allocate.hpp"
#include "core/copy_rows.hpp"
#include "core/instantiate.hpp"
#include "core/select.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr const char* name = "pad";
constexpr int most_crossings = 126;

using Face = PaddingRule::Face;
using Inactive = PaddingRule::Inactive;

/// The walls of the input's domain.
struct Mirrors {
  Domain domain;
  PaddingRule rule;

  /// Moves a cell to its image, and gives the crossings. Any beyond the most count as one more.
  KOKKOS_INLINE_FUNCTION AddedCell reflect(Coordinate& cell) const {
    AddedCell added{not_found, {}, false};
    for (int axis = 0; axis < 3; ++axis) {
      if (domain[axis].boundary != Boundary::bounded) continue;
      const std::int32_t extent = domain[axis].extent;
      const std::int64_t turns = floor_divide(cell.position[axis], extent);
      const auto rest = static_cast<std::int32_t>(cell.position[axis] - turns * extent);
      cell.position[axis] = turns % 2 == 0 ? rest : extent - 1 - rest;
      added.crossings[axis] = static_cast<std::int8_t>(larger<std::int64_t>(
          -most_crossings - 1, smaller<std::int64_t>(turns, most_crossings + 1)));
    }
    return added;
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION bool has_value(const AddedCell& added,
                                                      bool image_has_value) const {
    bool has = image_has_value;
    added.for_each_face([&](int face) {
      if (rule.faces[face] != Face::mirror) has = rule.faces[face] == Face::valued;
    });
    return has;
  }
};

/// Counts the proposals of a row of the target, and writes them too once it has `cells`.
struct Propose {
  Neighbors hashed;
  Mirrors mirrors;
  const Index3* taps;
  const std::int64_t* offsets = nullptr;
  Coordinate* cells = nullptr;

  [[nodiscard]] KOKKOS_INLINE_FUNCTION bool crosses_wall(const Coordinate& output) const {
    bool crosses = false;
    for (int axis = 0; axis < 3; ++axis) {
      const AxisRelation& along = hashed.relation.axes[axis];
      // These two are the farthest, whether or not they fall between coarse cells.
      for (int end = 0; end < 2; ++end) {
        std::int64_t at = 0;
        along.follow(!hashed.relation.is_transposed, output.position[axis], end * (along.taps - 1),
                     at);
        crosses = crosses || !mirrors.domain[axis].contains(at);
      }
    }
    return crosses;
  }

  KOKKOS_INLINE_FUNCTION std::int64_t operator()(std::int64_t row) const {
    if (cells != nullptr && offsets[row + 1] == offsets[row]) return 0;
    const Coordinate output = hashed.output_cells[row];
    const bool has_background = mirrors.rule.inactive != Inactive::zero;
    if (!has_background && !crosses_wall(output)) return 0;
    std::int64_t count = 0;
    for (int tap = 0; tap < hashed.taps; ++tap) {
      Coordinate cell;
      if (!hashed.relation.input_cell(output, taps[tap], cell)) continue;
      Coordinate image = cell;
      const bool is_wanted = mirrors.domain.contains(cell.position)
                                 ? has_background && hashed.input_index.find(cell) == not_found
                                 : mirrors.has_value(mirrors.reflect(image), true);
      if (!is_wanted) continue;
      if (cells != nullptr) cells[offsets[row] + count] = cell;
      ++count;
    }
    return count;
  }
};

template <class Device>
CoordinateSet<Device> listed_rows(const Exec<Device>& exec, const CoordinateSet<Device>& set,
                                  const Buffer<std::int32_t>& rows) {
  const auto cells = allocate_matrix<std::int32_t, Device>(exec, name, rows.size, 4);
  copy_rows<Device>(exec, {cells_of(exec, set), rows.data}, {cells.data()}, rows.size,
                    sizeof(Coordinate));
  return trusted_set<Device>(exec, cells, on_this_rank(set));
}

/// The distinct proposals of this rank, as a set that is not distributed.
template <class Device>
CoordinateSet<Device> propose_cells(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                    const Geometry& geometry, const CoordinateSet<Device>& target,
                                    const Mirrors& mirrors) {
  std::vector<Index3> places(geometry.taps());
  for (int tap = 0; tap < geometry.taps(); ++tap) places[tap] = geometry.tap(tap);
  const auto taps = upload<Device>(exec, name, places);
  const std::int32_t rows = target.rows(exec);
  const auto offsets = allocate_buffer<std::int64_t, Device>(exec, name, rows + 1);
  Propose propose{hashed_neighbors(exec, input, geometry, target), mirrors, taps.data};
  exclusive_sum(exec, "lacuna::pad::count", rows, offsets.data, propose);
  const std::int64_t total = read_back(exec, offsets.data + rows);
  if (total + input.rows(exec) > CoordinateSet<Device>::max_rows) {
    fail(name, "the target reads ", total, " absent cells beside ", input.rows(exec),
         " active ones, expected at most ", CoordinateSet<Device>::max_rows, " in all");
  }
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, total, 4);
  Coordinate* const cells = as_rows(coordinates.data());
  propose.offsets = offsets.data;
  propose.cells = cells;
  if (total > 0) for_each_index(exec, "lacuna::pad::propose", rows, propose);

  SetOptions options = on_this_rank(input);
  options.domain = padded_domain(options.domain, mirrors.rule);
  const auto all = set_with_repeats<Device>(exec, coordinates, options);
  const HashIndex index = hash_index(exec, all);
  const auto is_first = KOKKOS_LAMBDA(std::int64_t i) { return index.find(cells[i]) == i ? 1 : 0; };
  return listed_rows(
      exec, all, select_indices<Device>(exec, name, static_cast<std::int32_t>(total), is_first));
}

/// The window around a cell that the target reads, in which the input has an active cell if the
/// target is the geometry's own output.
Geometry search_window(const Geometry& geometry) {
  Index3 kernel;
  double cells = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t span = std::int64_t{geometry.kernel()[axis] - 1} * geometry.dilation()[axis];
    const std::int64_t padding = geometry.padding()[axis];
    const std::int64_t stride = geometry.stride()[axis];
    std::int64_t radius = geometry.is_transposed() ? ceil_divide(span, stride) : span;
    if (geometry.support() == Support::submanifold) radius = std::max(padding, span - padding);
    if (geometry.support() == Support::floor) radius = std::max(span, stride - 1 + padding);
    cells *= static_cast<double>(2 * radius + 1);
    if (cells > Geometry::max_taps) {
      fail(name, "a signed background would have to search more than ", Geometry::max_taps,
           " cells for each sign, expected a narrower window");
    }
    kernel[axis] = static_cast<std::int32_t>(2 * radius + 1);
  }
  return Geometry::submanifold(kernel);
}

/// Its taps, by their distance from its centre.
std::vector<Index3> nearest_first(const Geometry& window) {
  std::vector<Index3> taps(window.taps());
  for (int tap = 0; tap < window.taps(); ++tap) taps[tap] = window.tap(tap);
  const auto distance = [centre = window.padding()](const Index3& tap) {
    int sum = 0;
    for (int axis = 0; axis < 3; ++axis)
      sum += (tap[axis] - centre[axis]) * (tap[axis] - centre[axis]);
    return sum;
  };
  std::stable_sort(taps.begin(), taps.end(),
                   [&](const Index3& a, const Index3& b) { return distance(a) < distance(b); });
  return taps;
}

/// Gives a cell the first active row of the window around its image.
struct FindSource {
  RowFinder rows;
  TapRelation window;
  const Index3* taps;
  const Coordinate* images;
  AddedCell* added;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    for (int tap = 0; tap < window.taps() && added[i].source == not_found; ++tap) {
      Coordinate cell;
      if (window.input_cell(images[i], taps[tap], cell)) added[i].source = rows.find(cell);
      if (tap == 0) added[i].has_active_image = added[i].source != not_found;
    }
  }
};

/// Fills in `added` and `route`, for each cell of `proposed`.
template <class Device>
void find_sources(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                  const Geometry& window, const CoordinateSet<Device>& proposed,
                  const Mirrors& mirrors, Padding<Device>& padding) {
  const std::int32_t count = proposed.rows(exec);
  const Coordinate* const cells = cells_of(exec, proposed);
  const auto image_storage = allocate_buffer<Coordinate, Device>(exec, name, count);
  padding.added = allocate_buffer<AddedCell, Device>(exec, name, count);
  Coordinate* const images = image_storage.data;
  AddedCell* const added = padding.added.data;
  const auto refuse = [&](std::int64_t row, const auto&... parts) {
    if (row < count)
      fail(name, "the target reads ", describe(read_back(exec, cells + row)), parts...);
  };

  const Mirrors walls = mirrors;
  const auto reflects = KOKKOS_LAMBDA(std::int64_t i) {
    images[i] = cells[i];
    added[i] = walls.reflect(images[i]);
    bool is_near = true;
    for (const std::int8_t turns : added[i].crossings)
      is_near = is_near && turns >= -most_crossings && turns <= most_crossings;
    return is_near;
  };
  refuse(first_failure(exec, "lacuna::pad::reflect", count, reflects), ", expected cells within ",
         most_crossings, " extents of the domain ", describe(input.domain()));

  std::shared_ptr<Halo<Device>> halo;
  if (input.communicator().is_distributed()) {
    // Images do not lie where their cells do, so no set may stand for their places.
    halo = plan_halo_around(exec, name, input, window, image_storage,
                            listed_rows(exec, proposed, {}), 1);
    padding.route = halo->route;
  }
  const auto taps = upload<Device>(exec, name, nearest_first(window));
  for_each_index(
      exec, "lacuna::pad::find", count,
      FindSource{row_finder(exec, input, halo.get()),
                 make_relation(window, input.domain(), input.domain()), taps.data, images, added});
  if (mirrors.rule.inactive != Inactive::signed_by_nearest) return;
  const auto has_sign = KOKKOS_LAMBDA(std::int64_t i) { return added[i].source != not_found; };
  refuse(first_failure(exec, "lacuna::pad::check_signs", count, has_sign),
         ", which has no active cell within ", describe(window.padding()),
         " cells to give its background a sign");
}

/// Drops the added cells that have no value, or that turn out to be active on another rank. Returns
/// the rows that are left.
template <class Device>
Buffer<std::int32_t> drop_needless(const Exec<Device>& exec, const Mirrors& mirrors,
                                   Padding<Device>& padding) {
  const Mirrors walls = mirrors;
  const Buffer<AddedCell> all = padding.added;
  const AddedCell* const added = all.data;
  const auto is_kept = KOKKOS_LAMBDA(std::int64_t i) {
    const AddedCell cell = added[i];
    if (cell.crossings[0] == 0 && cell.crossings[1] == 0 && cell.crossings[2] == 0)
      return cell.has_active_image ? 0 : 1;
    const bool has_background = walls.rule.inactive != Inactive::zero;
    return walls.has_value(cell, cell.has_active_image || has_background) ? 1 : 0;
  };
  auto kept = select_indices<Device>(exec, name, static_cast<std::int32_t>(all.size), is_kept);
  padding.added = allocate_buffer<AddedCell, Device>(exec, name, kept.size);
  copy_rows<Device>(exec, {added, kept.data}, {padding.added.data}, kept.size, sizeof(AddedCell));
  return kept;
}

/// Fills in `readers` and `images`.
template <class Device>
void list_readers(const Exec<Device>& exec, Padding<Device>& padding) {
  const auto count = static_cast<std::int32_t>(padding.added.size);
  const auto storage = allocate_buffer<std::int32_t, Device>(exec, name, count);
  std::int32_t* const sources = storage.data;
  const AddedCell* const added = padding.added.data;
  for_each_index(
      exec, "lacuna::pad::link", count, KOKKOS_LAMBDA(std::int64_t i) {
        sources[i] = added[i].has_active_image ? added[i].source : +not_found;
      });
  const std::int32_t own_rows = padding.own_rows;
  const std::int32_t all_rows = padding.route ? padding.route->all_rows() : own_rows;
  padding.readers = reverse_links<Device>(exec, single_links({count}, storage), {all_rows});
  const std::int32_t* const starts = padding.readers.starts;
  const auto is_image = KOKKOS_LAMBDA(std::int64_t row) {
    return row >= own_rows || starts[row + 1] > starts[row] ? 1 : 0;
  };
  padding.images = select_indices<Device>(exec, name, all_rows, is_image);
}

template <class Device>
CoordinateSet<Device> make_padded(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                  const Geometry& geometry, const CoordinateSet<Device>& target,
                                  const PaddingRule& rule) {
  const Region region("lacuna::pad::plan");
  const Geometry window = rule.inactive == Inactive::signed_by_nearest ? search_window(geometry)
                                                                       : Geometry::submanifold(1);
  finish_checks(exec, input);
  finish_checks(exec, target);
  const Mirrors mirrors{input.domain(), rule};
  const auto padding = std::make_shared<Padding<Device>>();
  padding->input = Access::state(input);
  padding->rule = rule;
  padding->own_rows = input.rows(exec);

  CoordinateSet<Device> proposed = propose_cells(exec, input, geometry, target, mirrors);
  SetOptions options = on_this_rank(proposed);
  options.communicator = input.communicator();
  if (options.communicator.is_distributed())
    proposed = claim_cells(exec, name, proposed, Placement(), options, std::nullopt);
  find_sources(exec, input, window, proposed, mirrors, *padding);
  const Buffer<std::int32_t> kept = drop_needless(exec, mirrors, *padding);
  list_readers(exec, *padding);

  const auto coordinates =
      allocate_matrix<std::int32_t, Device>(exec, name, padding->own_rows + kept.size, 4);
  Coordinate* const cells = as_rows(coordinates.data());
  copy_rows<Device>(exec, {cells_of(exec, input)}, {cells}, padding->own_rows, sizeof(Coordinate));
  copy_rows<Device>(exec, {cells_of(exec, proposed), kept.data}, {cells + padding->own_rows},
                    kept.size, sizeof(Coordinate));
  const auto padded = trusted_set<Device>(exec, coordinates, options);
  Access::state(padded)->padding = padding;
  Access::state(padded)->origin.record(exec);
  return padded;
}

template <class Device>
void check_grid(const CoordinateSet<Device>& input, const PaddingRule& rule) {
  require_three_axes(name, input.domain(), "it takes only zero walls and a uniform background");
  if (is_list(input)) fail(name, "got a list of rows, expected a set on a grid");
  for (int face = 0; face < 6; ++face) {
    const Axis axis = input.domain()[face / 2];
    if (rule.faces[face] == Face::zero || axis.boundary == Boundary::bounded) continue;
    fail(name, "got a wall on axis ", face / 2, ", which is ", describe(axis),
         "; expected a bounded axis, or Wall::zero() on its faces");
  }
}

}  // namespace

Domain padded_domain(Domain input, const PaddingRule& rule) {
  // At an edge, the wall of one axis also gives values beyond a zero face of another.
  const bool has_walls = std::any_of(std::begin(rule.faces), std::end(rule.faces),
                                     [](Face face) { return face != Face::zero; });
  for (int axis = 0; axis < 3 && has_walls; ++axis) {
    if (input[axis].boundary == Boundary::bounded) input[axis] = Axis::unbounded();
  }
  return input;
}

template <class Device>
CoordinateSet<Device> derive_padded_coords(const Exec<Device>& exec,
                                           const CoordinateSet<Device>& input,
                                           const Geometry& geometry,
                                           const CoordinateSet<Device>& target,
                                           const PaddingRule& rule) {
  check_grid(input, rule);
  check_target(name, input, geometry, target);
  SetState<Device>& state = state_on(exec, input);
  const auto cached = [&] {
    return state.padded.find(geometry, Access::state(target), rule.key());
  };
  std::unique_lock<std::recursive_mutex> lock(state.mutex);
  if (auto known = cached()) return Access::handle(std::move(known));
  lock.unlock();
  const auto made = make_padded(exec, input, geometry, target, rule);
  lock.lock();
  if (auto known = cached()) return Access::handle(std::move(known));  // by another thread
  state.padded.add(geometry, Access::state(target), Access::state(made), Access::state(made)->stamp,
                   rule.key());
  return made;
}

template <class Device>
const Padding<Device>& padding_of(const Exec<Device>& exec, const char* operation,
                                  const CoordinateSet<Device>& padded,
                                  const CoordinateSet<Device>& input, const PaddingRule& rule) {
  const auto& padding = state_on(exec, padded).padding;
  if (!padding || padding->input.lock() != Access::state(input) ||
      padding->rule.key() != rule.key()) {
    fail(operation, "got a set that pad() did not make from this input, with these walls and this ",
         "background");
  }
  return *padding;
}

#define INSTANTIATE(Device)                    \
  LACUNA_COMPILE(derive_padded_coords<Device>) \
  LACUNA_COMPILE(padding_of<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
