// A tile multiplies every tap that any of its rows has, so rows should share tiles with their like.
// A row's key has a bit for each of the six sides of the kernel on which it has any neighbour, and
// then one for each direction. Rows are sorted by the Gray-code rank of that key, so that adjacent
// keys differ in few bits. With the sides first, tiles of a lidar scan do about 1.5 times the
// useful work; with the plain tap mask 1.8 times, and unsorted 3.6 times.

#include "coords/row_order.hpp"

#include "coords/bricks.hpp"
#include "coords/found_rows.hpp"
#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

/// Rows move only within runs this long, so that what a run reads stays in the L2 cache.
constexpr int run_shift = 17;
/// Sorting by more of the rank than this made no layer faster.
constexpr int most_bucket_bits = 16;

/// The key bits that a neighbour in each of the 27 directions sets, from the top bit down.
struct KeyLayout {
  std::uint32_t bits[27] = {};
  int used_bits = 0;
};

KeyLayout make_key_layout(const TapRelation& relation) {
  const auto side = [](int direction, int axis) {
    return direction / (axis == 0 ? 9 : (axis == 1 ? 3 : 1)) % 3 - 1;
  };
  KeyLayout layout;
  const auto next_bit = [&layout] { return 0x80000000U >> layout.used_bits++; };

  for (int axis = 0; axis < 3 && relation.taps() > 9; ++axis) {
    if (relation.axes[axis].taps == 1) continue;
    const std::uint32_t sides[3] = {next_bit(), 0, next_bit()};
    for (int d = 0; d < 27; ++d) layout.bits[d] |= sides[side(d, axis) + 1];
  }
  // Edges, corners, faces, centre: the order in which directions tell rows apart best.
  for (const int axes_off_centre : {2, 3, 1, 0}) {
    for (int d = 0; d < 27 && layout.used_bits < 32; ++d) {
      int off_centre = 0;
      bool occurs = true;
      for (int axis = 0; axis < 3; ++axis) {
        const int taps = relation.axes[axis].taps;
        off_centre += side(d, axis) != 0 ? 1 : 0;
        occurs = occurs && (side(d, axis) == 0 ? taps % 2 == 1 : taps > 1);
      }
      if (occurs && off_centre == axes_off_centre) layout.bits[d] |= next_bit();
    }
  }
  return layout;
}

KOKKOS_INLINE_FUNCTION std::uint32_t rank_of(std::uint32_t directions, const KeyLayout& layout) {
  std::uint32_t key = 0;
  LACUNA_UNROLL
  for (int d = 0; d < 27; ++d) key |= (directions >> d & 1U) != 0 ? layout.bits[d] : 0;
  for (int shift = 1; shift < 32; shift *= 2) key ^= key >> shift;
  return key;
}

/// Returns the counter and adds one. On CUDA a warp makes one atomic per distinct counter, since
/// on a regular grid nearly all rows want the same one.
KOKKOS_INLINE_FUNCTION std::int32_t take_ticket(std::int32_t* counters, std::int32_t bucket) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  unsigned lanes_before = 0;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes_before));
  const unsigned peers = __match_any_sync(__activemask(), bucket);
  const int place = __popc(peers & lanes_before);
  const std::int32_t first = place == 0 ? atomicAdd(counters + bucket, __popc(peers)) : 0;
  return __shfl_sync(peers, first, lowest_bit(peers)) + place;
#else
  return Kokkos::atomic_fetch_add(counters + bucket, 1);
#endif
}

}  // namespace

template <class Device, class Source>
Vector<std::int32_t, Device> order_by_taps(const Exec<Device>& exec, const Source& source,
                                           RowCount rows, const TapRelation& relation) {
  const Source found = source;
  const KeyLayout layout = make_key_layout(relation);
  int bits = smaller(most_bucket_bits, layout.used_bits);
  while (bits > 1 && (1 << bits) > rows.bound) --bits;
  const std::int64_t buckets = std::int64_t{(rows.bound >> run_shift) + 1} << bits;

  const auto order = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  const auto bucket_storage = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  const auto ticket_storage = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  const auto count_storage = allocate_vector<std::int32_t, Device>(exec, name, buckets);
  const auto offset_storage = allocate_vector<std::int32_t, Device>(exec, name, buckets + 1);
  std::int32_t* const slots = order.data();
  std::int32_t* const bucket_of = bucket_storage.data();
  std::int32_t* const tickets = ticket_storage.data();
  std::int32_t* const counts = count_storage.data();
  std::int32_t* const offsets = offset_storage.data();

  fill<Device>(exec, {with_zeros(count_storage)});
  for_each_index(
      exec, "lacuna::KernelMap::rank", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        const std::uint32_t rank =
            rank_of(found.directions(static_cast<std::int32_t>(row)), layout);
        const auto bucket =
            static_cast<std::int32_t>((row >> run_shift) << bits | rank >> (32 - bits));
        bucket_of[row] = bucket;
        tickets[row] = take_ticket(counts, bucket);
      });
  exclusive_sum(
      exec, "lacuna::KernelMap::place_buckets", buckets, offsets,
      KOKKOS_LAMBDA(std::int64_t bucket) { return counts[bucket]; });
  for_each_index(
      exec, "lacuna::KernelMap::place_rows", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        slots[offsets[bucket_of[row]] + tickets[row]] = static_cast<std::int32_t>(row);
      });
  return order;
}

#define INSTANTIATE_FOR(Device, Source)                                                           \
  template Vector<std::int32_t, Device> order_by_taps<Device>(const Exec<Device>&, const Source&, \
                                                              RowCount, const TapRelation&);
#define INSTANTIATE(Device) INSTANTIATE_FOR(Device, FoundRows) INSTANTIATE_FOR(Device, Bricks)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
