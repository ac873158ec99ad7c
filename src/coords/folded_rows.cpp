#include "coords/folded_rows.hpp"

#include "coords/describe.hpp"
#include "coords/set_state.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "coordinates";

template <class Space>
void keep_samples(const Space& exec, const Coordinate* cells, RowCount rows, Fold fold,
                  Coordinate* by_sample) {
  for_each_index(
      exec, "lacuna::coordinates::samples", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row < rows.get()) by_sample[row] = {fold.sample(cells[row].batch), cells[row].position};
      });
}

}  // namespace

template <class Device>
CoordinateView<Device> fold_rows(const Exec<Device>& exec,
                                 const Matrix<const std::int32_t, Device>& rows,
                                 const Domain& domain, std::int32_t batch_size) {
  const auto count = static_cast<std::int64_t>(rows.extent(0));
  const auto folded = allocate_matrix<std::int32_t, Device>(exec, name, count, 4);
  Coordinate* const cells = as_rows(folded.data());
  const std::int32_t* const values = rows.data();
  const Fold fold(domain, batch_size);
  const Axis fourth = domain[3];
  for_each_index(
      exec, "lacuna::coordinates::fold", count, KOKKOS_LAMBDA(std::int64_t row) {
        const std::int32_t* const given = values + 5 * row;
        if (given[0] < 0 || given[0] >= batch_size) {
          cells[row] = {Fold::bad_batch, {given[0], 0, 0}};
        } else if (!fourth.contains(given[4]) || !fold.holds(given[4])) {
          cells[row] = {Fold::bad_position, {given[4], 0, 0}};
        } else {
          cells[row] = {fold.column(given[0], given[4]), {given[1], given[2], given[3]}};
        }
      });
  return folded;
}

template <class Device>
Matrix<const std::int32_t, Device> unfold_rows(const Exec<Device>& exec,
                                               const CoordinateSet<Device>& set) {
  const SetState<Device>& state = state_on(exec, set);
  const auto unfolded = allocate_matrix<std::int32_t, Device>(exec, name, state.capacity(), 5);
  std::int32_t* const values = unfolded.data();
  const Coordinate* const cells = state.rows();
  const RowCount rows = state.row_count();
  const Fold fold = fold_of(state.options);
  for_each_index(
      exec, "lacuna::coordinates::unfold", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        const Coordinate cell = cells[row];
        values[5 * row] = fold.sample(cell.batch);
        for (int axis = 0; axis < 3; ++axis) values[5 * row + 1 + axis] = cell.position[axis];
        values[5 * row + 4] = fold.position(cell.batch);
      });
  return unfolded;
}

template <class Device>
const Coordinate* samples_of(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  SetState<Device>& state = state_on(exec, set);
  if (state.options.domain.axes() == 3) return state.rows();
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  if (!state.by_sample) {
    const auto rows = allocate_matrix<std::int32_t, Device>(exec, name, state.capacity(), 4);
    keep_samples(exec, state.rows(), state.row_count(), fold_of(state.options),
                 as_rows(rows.data()));
    state.by_sample = rows;
    state.by_sample_origin.record(exec);
  }
  state.by_sample_origin.make_visible_to(exec);
  return as_rows(state.by_sample->data());
}

std::string describe(const Coordinate& cell, const SetOptions& options) {
  if (options.domain.axes() == 3) return describe(cell);
  const Fold fold = fold_of(options);
  return "(" + std::to_string(fold.sample(cell.batch)) + ", " + comma_list(cell.position) + ", " +
         std::to_string(fold.position(cell.batch)) + ")";
}

std::string describe_fourth_range(const SetOptions& options) {
  const std::string limit = std::to_string(fold_of(options).limit());
  return "[-" + limit + ", " + limit + "), the range of the fourth axis at batch size " +
         std::to_string(options.batch_size);
}

#define INSTANTIATE(Device)           \
  LACUNA_COMPILE(fold_rows<Device>)   \
  LACUNA_COMPILE(unfold_rows<Device>) \
  LACUNA_COMPILE(samples_of<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
