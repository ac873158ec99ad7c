#include "ops/merge_repeats.hpp"

#include "coords/set_state.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* name = "make_sparse_tensor";

/// Heapsort: one cell may hold any number of rows.
KOKKOS_INLINE_FUNCTION void sort_rows(std::int32_t* rows, std::int32_t count) {
  const auto sift_down = [rows](std::int32_t parent, std::int32_t end) {
    const std::int32_t value = rows[parent];
    for (std::int32_t child = 2 * parent + 1; child < end; child = 2 * parent + 1) {
      if (child + 1 < end && rows[child + 1] > rows[child]) ++child;
      if (rows[child] <= value) break;
      rows[parent] = rows[child];
      parent = child;
    }
    rows[parent] = value;
  };
  for (std::int32_t parent = count / 2 - 1; parent >= 0; --parent) sift_down(parent, count);
  for (std::int32_t end = count - 1; end > 0; --end) {
    const std::int32_t largest = rows[0];
    rows[0] = rows[end];
    rows[end] = largest;
    sift_down(0, end);
  }
}

/// Cell c is made of `members[starts[c]]` up to `members[starts[c + 1]]`, in ascending order.
template <class Device>
struct Cells {
  CoordinateSet<Device> coords;
  Vector<std::int32_t, Device> starts;
  Vector<std::int32_t, Device> members;
};

template <class Device>
Cells<Device> group_rows(const Exec<Device>& exec, const CoordinateSet<Device>& unchecked,
                         const SetOptions& options) {
  const std::int32_t rows = unchecked.capacity();
  const HashIndex index = hash_index(exec, unchecked);
  const auto firsts = allocate_vector<std::int32_t, Device>(exec, name, rows);
  const auto cell_of_first = allocate_vector<std::int32_t, Device>(exec, name, rows + 1);
  for_each_index(
      exec, "lacuna::merge_repeats::find", rows,
      KOKKOS_LAMBDA(std::int64_t row) { firsts(row) = index.find(index.keys[row]); });
  exclusive_sum(
      exec, "lacuna::merge_repeats::number", rows, cell_of_first.data(),
      KOKKOS_LAMBDA(std::int64_t row) { return firsts(row) == row ? 1 : 0; });
  const std::int32_t cells = read_back(exec, cell_of_first.data() + rows);
  if (cells == rows) return {unchecked, {}, {}};

  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, cells, 4);
  const auto sizes = allocate_vector<std::int32_t, Device>(exec, name, cells);
  const auto starts = allocate_vector<std::int32_t, Device>(exec, name, cells + 1);
  const auto members = allocate_vector<std::int32_t, Device>(exec, name, rows);
  Coordinate* const distinct = as_rows(coordinates.data());
  fill<Device>(exec, {with_zeros(sizes)});
  for_each_index(
      exec, "lacuna::merge_repeats::count", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const std::int32_t cell = cell_of_first(firsts(row));
        if (firsts(row) == row) distinct[cell] = index.keys[row];
        Kokkos::atomic_add(&sizes(cell), 1);
      });
  exclusive_sum(
      exec, "lacuna::merge_repeats::place", cells, starts.data(),
      KOKKOS_LAMBDA(std::int64_t cell) { return sizes(cell); });
  for_each_index(
      exec, "lacuna::merge_repeats::list", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const std::int32_t cell = cell_of_first(firsts(row));
        members(starts(cell + 1) - Kokkos::atomic_fetch_add(&sizes(cell), -1)) =
            static_cast<std::int32_t>(row);
      });
  for_each_index(
      exec, "lacuna::merge_repeats::sort", cells, KOKKOS_LAMBDA(std::int64_t cell) {
        sort_rows(&members(starts(cell)), starts(cell + 1) - starts(cell));
      });
  return {trusted_set<Device>(exec, coordinates, options), starts, members};
}

}  // namespace

template <class T, class Device>
SparseTensor<T, Device> merge_repeats(const Exec<Device>& exec,
                                      const CoordinateView<Device>& coordinates,
                                      const Matrix<T, Device>& features, const SetOptions& options,
                                      Repeats repeats) {
  using Sum = Accumulator<T>;
  const Cells<Device> cells =
      group_rows(exec, set_with_repeats<Device>(exec, coordinates, options), options);
  if (cells.members.size() == 0) return {cells.coords, features};

  const auto channels = static_cast<std::int64_t>(features.extent(1));
  const auto merged = allocate_matrix<T, Device>(exec, name, cells.coords.capacity(), channels);
  const std::int32_t* const starts = cells.starts.data();
  const std::int32_t* const members = cells.members.data();
  for_each_index(
      exec, "lacuna::merge_repeats::merge", merged.size(), KOKKOS_LAMBDA(std::int64_t i) {
        const std::int32_t first = starts[i / channels];
        const std::int32_t end = repeats == Repeats::first ? first + 1 : starts[i / channels + 1];
        Sum result = features(members[first], i % channels);
        for (std::int32_t member = first + 1; member < end; ++member) {
          const Sum value = features(members[member], i % channels);
          if (repeats != Repeats::max) {
            result += value;
          } else if (value > result || std::isnan(value)) {  // a NaN is kept, as by a sum
            result = value;
          }
        }
        if (repeats == Repeats::mean) result /= static_cast<Sum>(end - first);
        merged.data()[i] = static_cast<T>(result);
      });
  return {cells.coords, merged};
}

#define INSTANTIATE(T, Device)                                                      \
  template SparseTensor<T, Device> merge_repeats<T, Device>(                        \
      const Exec<Device>&, const CoordinateView<Device>&, const Matrix<T, Device>&, \
      const SetOptions&, Repeats);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
