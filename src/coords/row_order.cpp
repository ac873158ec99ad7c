// A tile multiplies every tap that any of its rows has, so rows should share tiles with their like.
// A row's key has a bit for each of the six sides of the kernel on which it has any neighbour, and
// then one for each direction. Rows are sorted by the Gray-code rank of that key, so that adjacent
// keys differ in few bits. With the sides first, tiles of a lidar scan do about 1.5 times the
// useful work; with the plain tap mask 1.8 times, and unsorted 3.6 times.

#include "coords/row_order.hpp"

#include "coords/found_rows.hpp"
#include "coords/wide_bricks.hpp"
#include "core/allocate.hpp"
#include "core/buffer.hpp"
#include "core/instantiate.hpp"
#include "core/warp.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "KernelMap";

/// Of the rank, for one counting sort.
constexpr int most_bucket_bits = 16;
/// From here on, a second sort by the rest of the rank repays its launches. On a large shell it
/// takes tiles from 1.3 times the useful work to 1.15.
constexpr std::int32_t least_rows_to_refine = 1 << 18;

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

int bucket_bits(RowCount rows, const KeyLayout& layout) {
  int bits = smaller(most_bucket_bits, layout.used_bits);
  while (bits > 1 && (1 << bits) > rows.bound) --bits;
  return bits;
}

std::int64_t count_buckets(RowCount rows, int bits) {
  return std::int64_t{(rows.bound >> sorted_run_shift) + 1} << bits;
}

/// The zeros for the sum follow the counts.
template <class Space>
void place_buckets(const Space& exec, std::int32_t* counts, std::int64_t buckets,
                   std::int32_t* offsets) {
  chained_sum(
      exec, "lacuna::KernelMap::place_buckets", buckets, offsets, counts + buckets,
      KOKKOS_LAMBDA(std::int64_t bucket) { return counts[bucket]; });
}

/// Pairs of adjacent rows that tell whether a long set's rows are in some spatial order.
constexpr int sampled_pairs = 256;

/// Counts the pairs that lie far apart along more than one axis.
template <class Space>
void count_jumps(const Space& exec, const Coordinate* cells, RowCount rows, std::int32_t* jumps) {
  for_each_index(
      exec, "lacuna::KernelMap::count_jumps", sampled_pairs, KOKKOS_LAMBDA(std::int64_t pair) {
        const std::int64_t row = pair * rows.get() / sampled_pairs;
        int far_axes = 0;
        for (int axis = 0; axis < 3 && row + 1 < rows.get(); ++axis) {
          const std::int64_t step =
              std::int64_t{cells[row + 1].position[axis]} - cells[row].position[axis];
          far_axes += step < -8 || step > 8 ? 1 : 0;
        }
        reserve(jumps, far_axes > 1 ? 1 : 0);
      });
}

/// Cubes of 32 cells a side are dealt out to the runs, so most of a row's neighbours share its run.
KOKKOS_INLINE_FUNCTION std::uint32_t run_of_cube(const Coordinate& cell, std::uint32_t runs) {
  auto hash = static_cast<std::uint32_t>(cell.batch);
  for (int axis = 0; axis < 3; ++axis)
    hash = HashIndex::scramble(hash + static_cast<std::uint32_t>(cell.position[axis] >> 5));
  return hash % runs;
}

bool refines(RowCount rows, const KeyLayout& layout) {
  return rows.bound >= least_rows_to_refine && layout.used_bits > most_bucket_bits;
}

}  // namespace

std::int64_t count_order_buckets(RowCount rows, const TapRelation& relation) {
  const KeyLayout layout = make_key_layout(relation);
  return 1 + count_buckets(rows, bucket_bits(rows, layout)) + scan_zeros +
         (refines(rows, layout) ? rows.bound + scan_zeros : 0);
}

template <class Device, class Source>
Vector<std::int32_t, Device> order_by_taps(const Exec<Device>& exec, const Source& source,
                                           const Coordinate* cells, RowCount rows,
                                           const TapRelation& relation, std::int32_t* zeros) {
  const Source found = source;
  const KeyLayout layout = make_key_layout(relation);
  const int bits = bucket_bits(rows, layout);
  const std::int64_t buckets = count_buckets(rows, bits);

  const auto order = allocate_vector<std::int32_t, Device>(exec, name, rows.bound);
  const bool is_refined = refines(rows, layout);

  const auto storage = allocate_buffer<std::int32_t, Device>(
      exec, name,
      std::int64_t{2} * rows.bound + 1 +
          larger<std::int64_t>(buckets, is_refined ? rows.bound : 0));
  std::int32_t* const slots = order.data();
  std::int32_t* const bucket_of = storage.data;
  std::int32_t* const tickets = bucket_of + rows.bound;
  std::int32_t* const offsets = tickets + rows.bound;
  // Threads of their own settle the source, from this index on.
  const auto settlers = round_up<std::int64_t>(rows.bound, +warp_size);
  const std::int64_t indices = settlers + found.unsettled();
  std::int32_t* const jumps = zeros;
  std::int32_t* const counts = zeros + 1;
  const std::uint32_t runs = count_buckets(rows, 0);

  if (runs > 1) count_jumps(exec, cells, rows, jumps);
  for_each_index(
      exec, "lacuna::KernelMap::rank", indices, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= settlers) found.settle(0, row - settlers);
        if (row >= rows.get()) return;
        const std::uint32_t rank =
            rank_of(found.directions(static_cast<std::int32_t>(row)), layout);
        const bool is_scattered = runs > 1 && *jumps > sampled_pairs * 3 / 4;
        const std::int64_t run =
            is_scattered ? run_of_cube(cells[row], runs) : row >> sorted_run_shift;
        const auto bucket = static_cast<std::int32_t>(run << bits | rank >> (32 - bits));
        bucket_of[row] = bucket;
        const std::int32_t ticket = take_ticket(counts, bucket);
        tickets[row] = is_refined ? static_cast<std::int32_t>(rank << bits) : ticket;
      });
  place_buckets(exec, counts, buckets, offsets);
  if (is_refined) {
    // A bucket is split into as many as it has rows, evenly over the rest of the rank.
    std::int32_t* const fine_counts = counts + buckets + scan_zeros;
    for_each_index(
        exec, "lacuna::KernelMap::refine", rows.bound, KOKKOS_LAMBDA(std::int64_t row) {
          if (row >= rows.get()) return;
          const std::int32_t bucket = bucket_of[row];
          const std::uint64_t rest = static_cast<std::uint32_t>(tickets[row]);
          const auto fine =
              static_cast<std::int32_t>(offsets[bucket] + (rest * counts[bucket] >> 32));
          bucket_of[row] = fine;
          tickets[row] = take_ticket(fine_counts, fine);
        });
    place_buckets(exec, fine_counts, rows.bound, offsets);
  }
  for_each_brief_index(
      exec, "lacuna::KernelMap::place_rows", indices, KOKKOS_LAMBDA(std::int64_t row) {
        if (row >= settlers) found.settle(1, row - settlers);
        if (row >= rows.get()) return;
        slots[offsets[bucket_of[row]] + tickets[row]] = static_cast<std::int32_t>(row);
      });
  return order;
}

#define INSTANTIATE_FOR(Device, Source)                                                           \
  template Vector<std::int32_t, Device> order_by_taps<Device>(const Exec<Device>&, const Source&, \
                                                              const Coordinate*, RowCount,        \
                                                              const TapRelation&, std::int32_t*);
#define INSTANTIATE(Device)          \
  INSTANTIATE_FOR(Device, FoundRows) \
  INSTANTIATE_FOR(Device, Bricks) INSTANTIATE_FOR(Device, WideBricks)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail
