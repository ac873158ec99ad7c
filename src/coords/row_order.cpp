// A tile multiplies every tap that any of its rows has, so rows should share tiles with their like.
// A row's key has a bit for each of the six sides of the kernel on which it has any neighbour, and
// then one for each direction. Rows are sorted by the Gray-code rank of that key, so that adjacent
// keys differ in few bits. With the sides first, tiles of a lidar scan do about 1.45 times the
// useful work; with the plain tap mask 1.8 times, and unsorted 3.6 times.

#include "coords/row_order.hpp"

#include <lacuna/coords/lookup.hpp>

#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

/// Rows move only within runs this long, so that what a run reads stays in the L2 cache.
constexpr int run_shift = 17;
constexpr int most_bucket_bits = 16;
/// Large sets have many rows to a bucket, and gain from sorting windows by the whole key.
constexpr std::int32_t least_rows_to_refine = 1 << 18;
constexpr int window = 1024;

/// -1, 0 or 1: the side of the kernel's middle on which a tap lies.
KOKKOS_INLINE_FUNCTION int side_of(int tap, int taps) {
  return (2 * tap + 1 > taps ? 1 : 0) - (2 * tap + 1 < taps ? 1 : 0);
}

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

KOKKOS_INLINE_FUNCTION std::uint32_t rank_of(const std::int32_t* sources,
                                             const TapRelation& relation, const KeyLayout& layout) {
  const int k0 = relation.axes[0].taps;
  const int k1 = relation.axes[1].taps;
  const int k2 = relation.axes[2].taps;
  std::uint32_t key = 0;
  if (k0 == 3 && k1 == 3 && k2 == 3) {  // unrolled, so that all the loads are in flight at once
    for (int tap = 0; tap < 27; ++tap) key |= sources[tap] != not_found ? layout.bits[tap] : 0;
  } else {
    for (int t0 = 0; t0 < k0; ++t0) {
      for (int t1 = 0; t1 < k1; ++t1) {
        const int line = 13 + 9 * side_of(t0, k0) + 3 * side_of(t1, k1);
        for (int t2 = 0; t2 < k2; ++t2) {
          key |= *sources++ != not_found ? layout.bits[line + side_of(t2, k2)] : 0;
        }
      }
    }
  }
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

/// A bitonic sort of each window of `order` by (rank, row).
template <class Space>
void sort_windows(const Space& exec, const std::uint32_t* ranks, RowCount rows,
                  std::int32_t* order) {
  using Policy = Kokkos::TeamPolicy<Space>;
  constexpr std::size_t bytes = window * sizeof(std::uint64_t);
  Policy policy(exec, ceil_divide(rows.bound, window), runs_on_host<Space> ? 1 : 256);
  Kokkos::parallel_for(
      "lacuna::KernelMap::refine_order",
      lightweight(policy.set_scratch_size(0, Kokkos::PerTeam(bytes))),
      KOKKOS_LAMBDA(const typename Policy::member_type& team) {
        auto* const items = static_cast<std::uint64_t*>(team.team_shmem().get_shmem(+bytes));
        std::int32_t* const slots = order + team.league_rank() * window;
        const int count = rows.get() - team.league_rank() * window;
        if (count <= 0) return;
        for (int i = team.team_rank(); i < window; i += team.team_size()) {
          items[i] =
              i < count ? std::uint64_t{ranks[slots[i]]} << 32 | slots[i] : ~std::uint64_t{0};
        }
        team.team_barrier();
        for (int length = 2; length <= window; length *= 2) {
          for (int gap = length / 2; gap > 0; gap /= 2) {
            for (int pair = team.team_rank(); pair < window / 2; pair += team.team_size()) {
              const int low = 2 * pair - (pair & (gap - 1));
              const std::uint64_t a = items[low];
              const std::uint64_t b = items[low + gap];
              if ((a > b) != ((low & length) == 0)) continue;
              items[low] = b;
              items[low + gap] = a;
            }
            team.team_barrier();
          }
        }
        for (int i = team.team_rank(); i < smaller(+window, count); i += team.team_size()) {
          slots[i] = static_cast<std::int32_t>(items[i] & 0xffffffffU);
        }
      });
}

}  // namespace

template <class Device>
Vector<std::int32_t, Device> order_by_taps(const Exec<Device>& exec, const std::int32_t* found,
                                           RowCount rows, const TapRelation& tap_relation) {
  const TapRelation relation = tap_relation;
  const KeyLayout layout = make_key_layout(relation);
  int bits = smaller(most_bucket_bits, layout.used_bits);
  while (bits > 1 && (1 << bits) > rows.bound) --bits;
  const std::int64_t buckets = std::int64_t{(rows.bound >> run_shift) + 1} << bits;

  const auto order = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  const auto rank_storage = allocate_vector<std::uint32_t, Device>(exec, name, rows.bound);
  const auto ticket_storage = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  const auto count_storage = allocate_vector<std::int32_t, Device>(exec, name, buckets);
  const auto offset_storage = allocate_vector<std::int32_t, Device>(exec, name, buckets + 1);
  std::int32_t* const slots = order.data();
  std::uint32_t* const ranks = rank_storage.data();
  std::int32_t* const tickets = ticket_storage.data();
  std::int32_t* const counts = count_storage.data();
  std::int32_t* const offsets = offset_storage.data();
  const auto bucket_of = KOKKOS_LAMBDA(std::int64_t row, std::uint32_t rank) {
    return static_cast<std::int32_t>((row >> run_shift) << bits | rank >> (32 - bits));
  };

  fill<Device>(exec, {with_zeros(count_storage)});
  for_each_index(
      exec, "lacuna::KernelMap::rank", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        const std::uint32_t rank = rank_of(found + row * relation.taps(), relation, layout);
        ranks[row] = rank;
        tickets[row] = take_ticket(counts, bucket_of(row, rank));
      });
  exclusive_sum(
      exec, "lacuna::KernelMap::place_buckets", buckets, offsets,
      KOKKOS_LAMBDA(std::int64_t bucket) { return counts[bucket]; });
  for_each_index(
      exec, "lacuna::KernelMap::place_rows", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= rows.get()) return;
        slots[offsets[bucket_of(row, ranks[row])] + tickets[row]] = static_cast<std::int32_t>(row);
      });
  if (rows.bound >= least_rows_to_refine) sort_windows(exec, ranks, rows, slots);
  return order;
}

#define INSTANTIATE(Device)                                    \
  template Vector<std::int32_t, Device> order_by_taps<Device>( \
      const Exec<Device>&, const std::int32_t*, RowCount, const TapRelation&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
