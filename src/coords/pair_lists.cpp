// Each tap has one bit per output row. A prefix sum over the bits then gives every pair its place.

#include "coords/pair_lists.hpp"

#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {

template <class Device>
std::shared_ptr<const OwnedPairs> list_pairs(const Exec<Device>& exec, const Neighbors& neighbors,
                                             int first_tap, int taps) {
  constexpr const char* name = "convolve_weight_gradient";
  constexpr int width = PairLists::segment_rows;
  const Neighbors source = neighbors;
  const std::int64_t slots = source.rows.bound;
  const std::int32_t segments = ceil_divide(source.rows.bound, width);
  const std::int64_t words = std::int64_t{taps} * segments;
  const auto bit_storage = allocate_buffer<std::uint32_t, Device>(exec, name, words);
  const auto start_storage =
      allocate_buffer<std::int64_t, Device>(exec, name, scan_zeros + words + 1);
  std::uint32_t* const bits = bit_storage.data;
  std::int64_t* const starts = start_storage.data + scan_zeros;

  fill<Device>(exec, {{bits, 4 * words, 0}, {start_storage.data, scan_zeros * sizeof(*starts), 0}});
  for_each_index(
      exec, "lacuna::list_pairs::mark", taps * slots, KOKKOS_LAMBDA(std::int64_t i) {
        const auto tap = static_cast<int>(i / slots);
        const auto slot = static_cast<std::int32_t>(i - tap * slots);
        if (slot >= source.rows.get() || source.input_row(slot, first_tap + tap) == not_found)
          return;
        const std::int32_t row = source.output_row(slot);
        Kokkos::atomic_or(bits + std::int64_t{tap} * segments + row / width, 1U << row % width);
      });
  chained_sum(
      exec, "lacuna::list_pairs::place", words, starts, start_storage.data,
      KOKKOS_LAMBDA(std::int64_t word) { return count_bits(bits[word]); });
  // Most taps of a scan are empty, but only a long list repays the wait for its true length.
  const std::int64_t most = taps * slots;
  const auto pair_storage = allocate_buffer<Pair, Device>(
      exec, name, most < (1 << 23) ? most : read_back(exec, starts + words));
  Pair* const pairs = pair_storage.data;
  for_each_index(
      exec, "lacuna::list_pairs::write", taps * slots, KOKKOS_LAMBDA(std::int64_t i) {
        const auto tap = static_cast<int>(i / slots);
        const auto slot = static_cast<std::int32_t>(i - tap * slots);
        if (slot >= source.rows.get()) return;
        const std::int32_t input = source.input_row(slot, first_tap + tap);
        if (input == not_found) return;
        const std::int32_t row = source.output_row(slot);
        const std::int64_t word = std::int64_t{tap} * segments + row / width;
        pairs[starts[word] + count_bits(bits[word] & ((1U << row % width) - 1))] = {input, row};
      });

  const auto owned = std::make_shared<OwnedPairs>();
  owned->lists = {pairs, starts, segments, first_tap, taps};
  owned->pairs = pair_storage.owner;
  owned->starts = start_storage.owner;
  owned->origin.record(exec);
  return owned;
}

#define INSTANTIATE(Device) LACUNA_COMPILE(list_pairs<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
