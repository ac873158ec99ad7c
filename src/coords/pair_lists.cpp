// Each tap has one bit per output row. A prefix sum over the bits then gives every pair its place.

#include "coords/pair_lists.hpp"

#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {
namespace {

/// Calls `visit(tap - first_tap, Pair)` for every pair. A thread takes a few taps of one slot, and
/// reads only those that the slot's group uses.
template <class Visitor>
struct EachPair {
  static constexpr int burst = 4;
  static constexpr int group = Neighbors::group;
  Neighbors source;
  int first_tap;
  int taps;
  Visitor visit;

  [[nodiscard]] LACUNA_INLINE std::uint32_t parts() const { return ceil_divide(taps, +burst); }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t warp = i / group;
    const std::int64_t own_group =
        fits_int32(warp) ? static_cast<std::uint32_t>(warp) / parts() : warp / parts();
    const auto first = static_cast<int>(warp - own_group * parts()) * burst;
    const auto first_slot = static_cast<std::int32_t>(own_group * group);
    const auto slot = static_cast<std::int32_t>(first_slot + i % group);
    if (slot >= source.rows.get()) return;
    std::int32_t inputs[burst];
    bool has_any = false;
    LACUNA_UNROLL
    for (int t = 0; t < burst; ++t) {
      const int tap = first_tap + first + t;
      const bool is_used =
          first + t < taps &&
          (source.tile_mask(first_slot, group, tap / group * group) >> tap % group & 1U) != 0;
      inputs[t] = is_used ? source.input_row(slot, tap) : +not_found;
      has_any = has_any || is_used;
    }
    if (!has_any) return;
    const std::int32_t row = source.output_row(slot);
    LACUNA_UNROLL
    for (int t = 0; t < burst; ++t) {
      if (inputs[t] != not_found) visit(first + t, Pair{inputs[t], row});
    }
  }
};

template <class Space, class Visitor>
void for_each_pair(const Space& exec, const char* label, const Neighbors& source, int first_tap,
                   int taps, const Visitor& visit) {
  const EachPair<Visitor> each{source, first_tap, taps, visit};
  for_each_brief_index(exec, label,
                       round_up<std::int64_t>(source.rows.bound, +Neighbors::group) * each.parts(),
                       each);
}

}  // namespace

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
  for_each_pair(
      exec, "lacuna::list_pairs::mark", source, first_tap, taps, KOKKOS_LAMBDA(int tap, Pair pair) {
        Kokkos::atomic_or(bits + std::int64_t{tap} * segments + pair.output / width,
                          1U << pair.output % width);
      });
  chained_sum(
      exec, "lacuna::list_pairs::place", words, starts, start_storage.data,
      KOKKOS_LAMBDA(std::int64_t word) { return count_bits(bits[word]); });
  // Most taps of a scan are empty, but only a long list repays the wait for its true length.
  const std::int64_t most = taps * slots;
  const auto pair_storage = allocate_buffer<Pair, Device>(
      exec, name, most < (1 << 23) ? most : read_back(exec, starts + words));
  Pair* const pairs = pair_storage.data;
  for_each_pair(
      exec, "lacuna::list_pairs::write", source, first_tap, taps,
      KOKKOS_LAMBDA(int tap, Pair pair) {
        const std::int64_t word = std::int64_t{tap} * segments + pair.output / width;
        pairs[starts[word] + count_bits(bits[word] & ((1U << pair.output % width) - 1))] = pair;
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
