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

#if defined(KOKKOS_ENABLE_CUDA)
/// For a small table whose slots are its rows, in one launch. A block takes a tap, which has room
/// for a pair in every row, and each of its warps takes some adjacent segments.
struct ListTap {
  static constexpr int threads = 1024;
  static constexpr int warps = threads / warp_size;
  static constexpr std::int32_t most_rows = 1 << 15;
  Neighbors source;
  int first_tap;
  int segments;
  std::int64_t* starts;
  Pair* pairs;

  __device__ void operator()(std::int64_t /*index*/) const {
    __shared__ int counts[warps];
    const int lane = threadIdx.x % warp_size;
    const int warp = threadIdx.x / warp_size;
    const int own_segments = ceil_divide(segments, +warps);
    const int first = warp * own_segments;
    const int end = smaller(first + own_segments, segments);
    const std::int32_t rows = source.rows.get();
    const std::int32_t* const line = source.table + (first_tap + blockIdx.x) * source.pitch;
    const auto input_of = [&](int row) { return row < rows ? line[row] : +not_found; };

    int count = 0;
#pragma unroll 8
    for (int segment = first; segment < end; ++segment)
      count += input_of(segment * warp_size + lane) != not_found ? 1 : 0;
    count = sum_through_lane(count);
    if (lane == warp_size - 1) counts[warp] = count;
    __syncthreads();

    std::int64_t start = std::int64_t{blockIdx.x} * source.rows.bound +
                         from_last_lane(sum_through_lane(lane < warp ? counts[lane] : 0));
    for (int segment = first; segment < end; ++segment) {
      const Pair pair{input_of(segment * warp_size + lane), segment * warp_size + lane};
      const std::uint32_t bits = __ballot_sync(~0U, pair.input != not_found);
      if (lane == 0) starts[std::int64_t{blockIdx.x} * segments + segment] = start;
      if (pair.input != not_found) pairs[start + count_bits(bits & ((1U << lane) - 1))] = pair;
      start += count_bits(bits);
    }
  }
};
#endif

constexpr const char* name = "convolve_weight_gradient";

/// `owned.lists` has its shape already.
template <class Device>
void list_by_bits(const Exec<Device>& exec, Neighbors source, OwnedPairs& owned) {
  constexpr int width = PairLists::segment_rows;
  const int first_tap = owned.lists.first_tap;
  const int taps = owned.lists.taps;
  const std::int32_t segments = owned.lists.segments;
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
  // Work whose rows only the device knows must not wait at all.
  const std::int64_t most = std::int64_t{taps} * source.rows.bound;
  const bool waits = most >= (1 << 23) && source.rows.on_device == nullptr;
  const auto pair_storage =
      allocate_buffer<Pair, Device>(exec, name, waits ? read_back(exec, starts + words) : most);
  Pair* const pairs = pair_storage.data;
  for_each_pair(
      exec, "lacuna::list_pairs::write", source, first_tap, taps,
      KOKKOS_LAMBDA(int tap, Pair pair) {
        const std::int64_t word = std::int64_t{tap} * segments + pair.output / width;
        pairs[starts[word] + count_bits(bits[word] & ((1U << pair.output % width) - 1))] = pair;
      });

  owned.lists.pairs = pairs;
  owned.lists.starts = starts;
  owned.pairs = pair_storage.owner;
  owned.starts = start_storage.owner;
}

template <class Device>
void write_lists(const Exec<Device>& exec, const Neighbors& source, OwnedPairs& owned) {
#if defined(KOKKOS_ENABLE_CUDA)
  if constexpr (!runs_on_host<Exec<Device>>) {
    if (source.table != nullptr && source.order == nullptr &&
        source.rows.bound <= ListTap::most_rows) {
      static_assert(sizeof(Pair) == sizeof(std::int64_t));
      PairLists& lists = owned.lists;
      const std::int64_t taps = lists.taps;
      const auto storage = allocate_buffer<std::int64_t, Device>(
          exec, name, taps * (lists.segments + source.rows.bound));
      auto* const pairs = reinterpret_cast<Pair*>(storage.data + taps * lists.segments);
      for_each_index<ListTap, ListTap::threads>(
          exec, "lacuna::list_pairs::tap", taps * ListTap::threads,
          ListTap{source, lists.first_tap, lists.segments, storage.data, pairs});
      lists.pairs = pairs;
      lists.starts = storage.data;
      owned.pairs = storage.owner;
      return;
    }
  }
#endif
  list_by_bits<Device>(exec, source, owned);
}

}  // namespace

template <class Device>
std::shared_ptr<const OwnedPairs> list_pairs(const Exec<Device>& exec, const Neighbors& neighbors,
                                             int first_tap, int taps) {
  const auto owned = std::make_shared<OwnedPairs>();
  owned->lists = {nullptr, nullptr, ceil_divide(neighbors.rows.bound, +PairLists::segment_rows) + 1,
                  first_tap, taps};
  write_lists<Device>(exec, neighbors, *owned);
  owned->origin.record(exec);
  return owned;
}

#define INSTANTIATE(Device) LACUNA_COMPILE(list_pairs<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
