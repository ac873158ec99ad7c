#include "coords/parent_rows.hpp"

#include "core/allocate.hpp"
#include "core/buffer.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {

template <class Device>
void find_parents(const Exec<Device>& exec, const Neighbors& hashed, ParentRows::Parent* parents) {
  const Neighbors lookups = hashed;
  for_each_index(
      exec, "lacuna::KernelMap::find_parents", hashed.rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= lookups.rows.get()) return;
        const Coordinate output = lookups.output_cells[row];
        Index3 place;
        int tap = 0;
        bool exists = true;
        LACUNA_UNROLL
        for (int axis = 0; axis < 3; ++axis) {
          const AxisRelation& along = lookups.relation.axes[axis];
          const std::int64_t fine = std::int64_t{output.position[axis]} + along.padding;
          place[axis] = static_cast<int>(fine - floor_divide(fine, along.stride) * along.stride);
          exists = exists && place[axis] < along.taps;
          tap = tap * along.taps + (exists ? place[axis] : 0);
        }
        Coordinate input;
        exists = exists && lookups.relation.input_cell(output, place, input);
        const std::int32_t parent = exists ? lookups.input_index.find(input) : +not_found;
        parents[row] = {parent, parent != not_found ? tap : lookups.taps};
      });
}

// With so few keys, all threads would count on the same few addresses. Instead each tap has a bit
// for each row, and a prefix sum over those bits gives every row its slot.
template <class Device>
Vector<std::int32_t, Device> order_by_parent_taps(const Exec<Device>& exec, const Neighbors& hashed,
                                                  ParentRows found) {
  constexpr const char* name = "KernelMap";
  constexpr int run_shift = 18;
  const RowCount rows = hashed.rows;
  const std::int64_t run_words = ceil_divide(smaller(rows.bound, 1 << run_shift), 32);
  const std::int64_t keys = hashed.taps + 1;
  const std::int64_t words = ceil_divide(rows.bound, 1 << run_shift) * keys * run_words;
  const auto storage =
      allocate_buffer<std::int32_t, Device>(exec, name, scan_zeros + 2 * words + 1);
  auto* const bits = reinterpret_cast<std::uint32_t*>(storage.data + scan_zeros);
  std::int32_t* const offsets = storage.data + scan_zeros + words;
  const auto order = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  std::int32_t* const slots = order.data();
  const auto word_of = KOKKOS_LAMBDA(std::int64_t row) {
    return ((row >> run_shift) * keys + found.parents[row].tap) * run_words +
           (row & ((1 << run_shift) - 1)) / 32;
  };

  fill<Device>(exec, {{storage.data, 4 * (scan_zeros + words), 0}});
  for_each_index(
      exec, "lacuna::KernelMap::mark_taps", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row < rows.get()) Kokkos::atomic_or(bits + word_of(row), 1U << row % 32);
      });
  chained_sum(
      exec, "lacuna::KernelMap::place_taps", words, offsets, storage.data,
      KOKKOS_LAMBDA(std::int64_t word) { return count_bits(bits[word]); });
  for_each_index(
      exec, "lacuna::KernelMap::place_rows", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        const std::int64_t word = word_of(row);
        slots[offsets[word] + count_bits(bits[word] & ((1U << row % 32) - 1))] =
            static_cast<std::int32_t>(row);
      });
  return order;
}

#define INSTANTIATE(Device)            \
  LACUNA_COMPILE(find_parents<Device>) \
  LACUNA_COMPILE(order_by_parent_taps<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
