#include "coords/parent_rows.hpp"

#include "coords/row_order.hpp"
#include "core/allocate.hpp"
#include "core/buffer.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {
namespace {

KOKKOS_INLINE_FUNCTION ParentRows::Parent parent_of(const Neighbors& hashed, std::int64_t row) {
  Coordinate cell = hashed.output_cells[row];
  int tap = 0;
  bool exists = true;
  LACUNA_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const AxisRelation& along = hashed.relation.axes[axis];
    std::int64_t fine = std::int64_t{cell.position[axis]} + along.padding;
    if (along.period != 0) fine -= floor_divide(fine, along.period) * along.period;
    const std::int64_t coarse = floor_divide(fine, along.stride);
    const auto place = static_cast<int>(fine - coarse * along.stride);
    exists = exists && place < along.taps && fits_int32(coarse);
    tap = tap * along.taps + (exists ? place : 0);
    cell.position[axis] = static_cast<std::int32_t>(coarse);
  }
  const std::int32_t parent = exists ? hashed.input_index.find(cell) : +not_found;
  return {parent, parent != not_found ? tap : hashed.taps};
}

}  // namespace

// With so few keys, all threads would count on the same few addresses. Instead each tap has a bit
// for each row, and a prefix sum over those bits gives every row its slot.
template <class Device>
Vector<std::int32_t, Device> find_parents(const Exec<Device>& exec, const Neighbors& hashed,
                                          ParentRows::Parent* parents, bool sorts,
                                          const Fill& also) {
  constexpr const char* name = "KernelMap";
  const Neighbors lookups = hashed;
  const RowCount rows = hashed.rows;
  const std::int32_t run_words = ceil_divide(smaller(rows.bound, 1 << sorted_run_shift), 32);
  const std::int32_t keys = hashed.taps + 1;
  const std::int64_t words =
      std::int64_t{ceil_divide(rows.bound, 1 << sorted_run_shift)} * keys * run_words;
  const auto word_of = KOKKOS_LAMBDA(std::int64_t row, int tap) {
    return ((row >> sorted_run_shift) * keys + tap) * run_words +
           (row & ((1 << sorted_run_shift) - 1)) / 32;
  };
  Buffer<std::int32_t> storage;
  if (sorts)
    storage = allocate_buffer<std::int32_t, Device>(exec, name, scan_zeros + 2 * words + 1);
  auto* const bits = sorts ? reinterpret_cast<std::uint32_t*>(storage.data + scan_zeros) : nullptr;

  fill<Device>(exec, {also, {storage.data, sorts ? 4 * (scan_zeros + words) : 0, 0}});
  for_each_brief_index(
      exec, "lacuna::KernelMap::find_parents", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        const ParentRows::Parent parent = parent_of(lookups, row);
        parents[row] = parent;
        if (bits != nullptr) set_own_bit(bits + word_of(row, 0), parent.tap * run_words, row);
      });
  if (!sorts) return {};

  std::int32_t* const offsets = storage.data + scan_zeros + words;
  const auto order = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  std::int32_t* const slots = order.data();
  chained_sum(
      exec, "lacuna::KernelMap::place_taps", words, offsets, storage.data,
      KOKKOS_LAMBDA(std::int64_t word) { return count_bits(bits[word]); });
  for_each_brief_index(
      exec, "lacuna::KernelMap::place_rows", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        const std::int64_t word = word_of(row, parents[row].tap);
        slots[offsets[word] + count_bits(bits[word] & ((1U << row % 32) - 1))] =
            static_cast<std::int32_t>(row);
      });
  return order;
}

#define INSTANTIATE(Device) LACUNA_COMPILE(find_parents<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
