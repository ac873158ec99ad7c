#include "coords/parent_rows.hpp"

#include "coords/row_order.hpp"
#include "core/allocate.hpp"
#include "core/buffer.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {

// With so few keys, all threads would count on the same few addresses. Instead each tap has a bit
// for each row, and a prefix sum over those bits gives every row its slot.
template <class Device>
Vector<std::int32_t, Device> order_by_parents(const Exec<Device>& exec, const Neighbors& hashed,
                                              ParentRows::Parent* parents, const Fill& also) {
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
  const auto storage =
      allocate_buffer<std::int32_t, Device>(exec, name, scan_zeros + 2 * words + 1);
  auto* const bits = reinterpret_cast<std::uint32_t*>(storage.data + scan_zeros);

  fill<Device>(exec, {also, {storage.data, 4 * (scan_zeros + words), 0}});
  for_each_brief_index(
      exec, "lacuna::KernelMap::find_parents", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        const ParentRows::Parent parent = parent_of(lookups, row);
        parents[row] = parent;
        set_own_bit(bits + word_of(row, 0), parent.tap * run_words, row);
      });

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

#define INSTANTIATE(Device) LACUNA_COMPILE(order_by_parents<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
