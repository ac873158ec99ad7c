#include <lacuna/ops/remap_coords.hpp>

#include "coords/cell_groups.hpp"
#include "coords/fold.hpp"
#include "coords/level.hpp"
#include "coords/set_state.hpp"
#include "core/fill.hpp"
#include "graph/define.hpp"

#include <numeric>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "remap_coords";

/// Where one axis of the result comes from. By default it is a dropped one.
struct AxisMove {
  int source = 0;
  std::int32_t scale = 0;
  std::int32_t divisor = 1;
  std::int32_t shift = 0;
  Axis axis = Axis::bounded(1);
};

struct Moves {
  AxisMove along[4];
  Domain domain;
};

Axis scaled_axis(Axis axis, const AxisMove& move) {
  if (axis.boundary == Boundary::unbounded) return axis;
  const std::int64_t cells = std::int64_t{axis.extent} * move.scale;
  if (axis.boundary == Boundary::periodic && cells % move.divisor != 0) {
    fail(name, "got a divisor of ", move.divisor, " on axis ", move.source,
         ", expected one that divides the scaled period of ", cells);
  }
  const std::int64_t extent = ceil_divide(cells, move.divisor);
  if (!fits_int32(extent)) fail(name, "the extent of axis ", move.source, " overflows int32");
  return {axis.boundary, static_cast<std::int32_t>(extent)};
}

Moves plan_moves(const CoordinateRemapping& remapping, const Domain& input) {
  const auto& dropped = remapping.dropped_axis;
  if (dropped && (*dropped < 0 || *dropped >= input.axes())) {
    fail(name, "got axis ", *dropped, " to drop, expected 0 to ", input.axes() - 1);
  }
  Moves moves{{}, input.axes() == 4 && !dropped ? Domain::unbounded_4d() : Domain()};
  if (remapping.domain && remapping.domain->axes() != moves.domain.axes()) {
    fail(name, "got a domain with ", remapping.domain->axes(), " axes, expected ",
         moves.domain.axes());
  }
  for (int axis = 0; axis < moves.domain.axes(); ++axis) {
    const int from = input.axes() == 4 && dropped && axis >= *dropped ? axis + 1 : axis;
    AxisMove& move = moves.along[axis];
    if (dropped != from) {
      move = {from, remapping.scale[from], remapping.divisor[from], remapping.shift[from]};
      if (move.scale < 1 || move.divisor < 1) {
        fail(name, "got a scale of ", move.scale, " and a divisor of ", move.divisor, " on axis ",
             from, ", expected at least 1");
      }
      if (!remapping.domain) move.axis = scaled_axis(input[from], move);
    }
    if (remapping.domain) move.axis = (*remapping.domain)[axis];
    moves.domain[axis] = move.axis;
  }
  return moves;
}

Level level_after(const Moves& moves, const Level& input) {
  Level level = input;
  level.stride = level.refinement = 1;
  for (int axis = 0; axis < moves.domain.axes(); ++axis) {
    const AxisMove& move = moves.along[axis];
    if (move.scale == 0) continue;
    const std::int64_t stride = std::int64_t{input.stride[move.source]} * move.divisor;
    const std::int64_t refinement = std::int64_t{input.refinement[move.source]} * move.scale;
    const std::int64_t common = std::gcd(stride, refinement);
    if (!fits_int32(stride / common) || !fits_int32(refinement / common)) {
      fail(name, "the stride tag on axis ", axis, " overflows int32");
    }
    level.stride[axis] = static_cast<std::int32_t>(stride / common);
    level.refinement[axis] = static_cast<std::int32_t>(refinement / common);
  }
  return level;
}

/// A cell that leaves the domain gets a negative batch index.
struct MoveCell {
  Moves moves;
  Fold from;
  Fold to;
  const Coordinate* cells;
  Coordinate* moved;
  std::uint32_t* first_bad_row;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    const Coordinate cell = cells[row];
    Coordinate result{from.sample(cell.batch), 0};
    bool is_inside = true;
    bool fits = true;
    for (int axis = 0; axis < moves.domain.axes(); ++axis) {
      const AxisMove& move = moves.along[axis];
      const std::int64_t old =
          move.source < 3 ? cell.position[move.source] : from.position(cell.batch);
      std::int64_t position = floor_divide(old * move.scale, move.divisor) + move.shift;
      if (move.axis.boundary == Boundary::periodic) {
        position -= floor_divide(position, move.axis.extent) * move.axis.extent;
      }
      is_inside = is_inside && move.axis.contains(position);
      fits = fits && (axis < 3 ? fits_int32(position) : to.holds(position));
      if (axis < 3) result.position[axis] = static_cast<std::int32_t>(position);
      if (axis == 3) result.batch = to.column(result.batch, position);
    }
    if (is_inside && !fits)
      Kokkos::atomic_fetch_min(first_bad_row, static_cast<std::uint32_t>(row));
    if (!is_inside) result.batch = -1;
    moved[row] = result;
  }
};

struct FindRepeat {
  Links members;
  std::uint32_t* first_bad_row;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t cell) const {
    if (members.count(cell) > 1) {
      Kokkos::atomic_fetch_min(first_bad_row, static_cast<std::uint32_t>(cell));
    }
  }
};

}  // namespace

struct RemappingMapOp {
  static constexpr OpInfo info = {"RemappingMap", name, OpInfo::waits};
  CoordinateRemapping remapping;
  Repeats repeats = Repeats::sum;

  void fields(Fields& field) {
    field("scale", remapping.scale, 4);
    field("divisor", remapping.divisor, 4);
    field("shift", remapping.shift, 4);
    bool drops_axis = remapping.dropped_axis.has_value();
    std::int32_t axis = remapping.dropped_axis.value_or(0);
    field("drops_axis", drops_axis);
    field("dropped_axis", axis);
    remapping.dropped_axis = drops_axis ? std::optional(axis) : std::nullopt;
    field(remapping.domain);
    field("repeats", repeats, {"error", "first", "sum", "mean", "max"});
  }

  [[nodiscard]] Form infer(const Forms& inputs) const {
    const SetForm& input = inputs[0].set;
    try {
      return Form::map(input,
                       SetForm::grid(input.domain ? plan_moves(remapping, *input.domain).domain
                                                  : remapping.domain));
    } catch (const InvalidArgument& error) {
      misfit("does not fit its grid: ", error.what());
    }
  }

  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& input) const {
    if (is_list(input)) fail(name, "got rows with no place on a grid, expected a set of cells");
    const Moves moves = plan_moves(remapping, input.domain());
    SetOptions options = level_after(moves, Level(input)).applied_to(Access::state(input)->options);
    options.domain = moves.domain;
    check_options(name, options);

    const std::int32_t rows = input.rows(exec);
    const auto moved = allocate_buffer<Coordinate, Device>(exec, name, rows);
    const auto fault = allocate_buffer<std::uint32_t, Device>(exec, name, 1);
    const auto first_fault = [&] { return download<Device>(exec, fault.data, 1).front(); };
    fill<Device>(exec, {{fault.data, sizeof(std::uint32_t), 0xff}});
    for_each_index(exec, "lacuna::remap_coords::move", rows,
                   MoveCell{moves, Fold(input.domain(), input.batch_size()),
                            Fold(moves.domain, input.batch_size()), cells_of(exec, input),
                            moved.data, fault.data});
    if (const std::uint32_t row = first_fault(); row != ~0U) {
      fail(name, "row ", row, " moves beyond the coordinates that a set can hold; expected a ",
           "smaller scale or shift, or a bounded domain");
    }

    const auto groups =
        group_across_ranks<Device>(exec, input.communicator(), name, moved.data, rows);
    if (repeats == Repeats::error) {
      for_each_index(exec, "lacuna::remap_coords::repeats", groups.members.rows.bound,
                     FindRepeat{static_cast<const Links&>(groups.members), fault.data});
      if (const std::uint32_t row = first_fault(); row != ~0U) {
        fail(name, "several cells move to row ", row,
             " of the result; to merge them, pass Repeats::sum, mean, max or first");
      }
    }
    return group_map(exec, groups, input, trusted_set<Device>(exec, groups.cells, options),
                     repeats == Repeats::first ? 1 : no_limit, repeats == Repeats::mean);
  }
};

LACUNA_DEFINE_OP(RemappingMapOp)

}  // namespace detail

template <class Device>
RowMap<Device> remapping_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                             const CoordinateRemapping& remapping, Repeats repeats) {
  return detail::apply<void, Device>(exec, detail::RemappingMapOp{remapping, repeats}, input);
}

#define INSTANTIATE(Device) LACUNA_COMPILE(remapping_map<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna
