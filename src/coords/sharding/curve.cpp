// A cell's key is its batch index, its brick's place on the curve, its position on any fourth
// axis, and its bit in the brick. The keys at which the shares start are found a bit at a time, by
// counting on all ranks.

#include "coords/sharding/curve.hpp"

#include "distributed/collectives.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace lacuna::detail {
namespace {

__extension__ using Key = unsigned __int128;
constexpr int cell_bits = 6;

int bits_for(std::int64_t value) { return value <= 0 ? 0 : 64 - __builtin_clzll(value); }

/// Skilling's method, from "Programming the Hilbert curve" (2004): undo each level's turns and
/// reflections, and read the interleaved bits as a Gray code.
Key hilbert_place(std::array<std::uint32_t, 3> at, int levels) {
  Key place = 0;
  std::uint32_t parity = 0;
  for (int level = levels - 1; level >= 0; --level) {
    const std::uint32_t finer = (1U << level) - 1;
    for (std::uint32_t& along : at) {
      const std::uint32_t bit = along >> level & 1;
      parity ^= bit;
      place = place << 1 | parity;
      const std::uint32_t swapped = bit != 0 ? 0 : (at[0] ^ along) & finer;
      at[0] ^= bit != 0 ? finer : swapped;
      along ^= swapped;
    }
  }
  return place;
}

/// The curve through a cube that holds the bricks of all ranks.
class Curve {
 public:
  Curve(const Communicator& ranks, const char* operation, const std::vector<BrickCells>& own,
        const Fold& fold)
      : fold_(fold) {
    // The highest of each axis, the negated lowest, and the last sample.
    std::vector<std::int64_t> bounds(7, std::numeric_limits<std::int32_t>::min());
    for (const BrickCells& entry : own) {
      for (int axis = 0; axis < 3; ++axis) {
        const std::int64_t position = entry.brick.position[axis];
        bounds[axis] = std::max(bounds[axis], position);
        bounds[3 + axis] = std::max(bounds[3 + axis], -position);
      }
      bounds[6] = std::max<std::int64_t>(bounds[6], fold.sample(entry.brick.batch));
    }
    all_reduce(ranks, operation, bounds, Combine::max);
    for (int axis = 0; axis < 3; ++axis) {
      corner_[axis] = -bounds[3 + axis];
      levels_ = std::max(levels_, bits_for(bounds[axis] - corner_[axis]));
    }
    key_bits_ = bits_for(bounds[6]) + 3 * levels_ + fold.bits() + cell_bits;
  }

  [[nodiscard]] int key_bits() const { return key_bits_; }

  /// Of a brick's first cell.
  [[nodiscard]] Key key_of(const Coordinate& brick) const {
    std::array<std::uint32_t, 3> at{};
    for (int axis = 0; axis < 3; ++axis) at[axis] = brick.position[axis] - corner_[axis];
    const Key place =
        static_cast<Key>(fold_.sample(brick.batch)) << 3 * levels_ | hilbert_place(at, levels_);
    const std::int64_t from_lowest = fold_.position(brick.batch) + fold_.limit();
    const auto fourth = static_cast<Key>(from_lowest);
    return (place << fold_.bits() | fourth) << cell_bits;
  }

 private:
  Fold fold_;
  std::array<std::int64_t, 3> corner_{};
  int levels_ = 0;
  int key_bits_ = 0;
};

struct Placed {
  Key key;
  BrickCells entry;

  [[nodiscard]] std::uint64_t cells_below(Key limit) const {
    if (limit <= key) return 0;
    return limit - key >= 64 ? entry.cells
                             : entry.cells & ((std::uint64_t{1} << (limit - key)) - 1);
  }
};

std::vector<Placed> along(const Curve& curve, const std::vector<BrickCells>& bricks) {
  std::vector<Placed> placed;
  placed.reserve(bricks.size());
  for (const BrickCells& entry : bricks) placed.push_back({curve.key_of(entry.brick), entry});
  std::sort(placed.begin(), placed.end(),
            [](const Placed& a, const Placed& b) { return a.key < b.key; });
  return placed;
}

/// For each rank but the first, the largest key with no more cells below it than precede its share.
std::vector<Key> find_starts(const Communicator& ranks, const char* operation, int key_bits,
                             const std::vector<Placed>& own) {
  std::vector<std::int64_t> before(own.size() + 1);
  for (std::size_t i = 0; i < own.size(); ++i)
    before[i + 1] = before[i] + count_bits(own[i].entry.cells);
  const auto count_below = [&](Key limit) -> std::int64_t {
    const auto next = std::partition_point(
        own.begin(), own.end(), [limit](const Placed& brick) { return brick.key < limit; });
    if (next == own.begin()) return 0;
    return before[next - own.begin() - 1] + count_bits(next[-1].cells_below(limit));
  };
  const std::int64_t total = all_reduce(ranks, operation, before.back(), Combine::sum);
  std::vector<Key> starts(ranks.size() - 1);
  std::vector<std::int64_t> counts(starts.size());
  for (int bit = key_bits; bit >= 0; --bit) {
    for (std::size_t i = 0; i < starts.size(); ++i)
      counts[i] = count_below(starts[i] | Key{1} << bit);
    all_reduce(ranks, operation, counts, Combine::sum);
    for (int i = 0; i + 1 < ranks.size(); ++i) {
      if (counts[i] <= even_share(total, i + 1, ranks.size()).first) starts[i] |= Key{1} << bit;
    }
  }
  return starts;
}

}  // namespace

std::vector<Coordinate> share_along_curve(const Communicator& ranks, const char* operation,
                                          const std::vector<BrickCells>& own, const Fold& fold) {
  const Curve curve(ranks, operation, own, fold);
  std::vector<Placed> placed = along(curve, own);
  const std::vector<Key> starts = find_starts(ranks, operation, curve.key_bits(), placed);

  AllToAll<BrickCells> records(ranks);
  std::size_t rank = 0;
  for (Placed& brick : placed) {
    while (true) {
      const std::uint64_t cells =
          rank < starts.size() ? brick.cells_below(starts[rank]) : brick.entry.cells;
      if (cells != 0) records.add(static_cast<int>(rank), {brick.entry.brick, cells});
      brick.entry.cells &= ~cells;
      if (brick.entry.cells == 0) break;
      ++rank;
    }
  }
  std::vector<BrickCells> share;
  for (const Placed& brick : along(curve, CellMasks(records.exchange(operation)).bricks())) {
    share.push_back(brick.entry);
  }
  return list_cells(share);
}

}  // namespace lacuna::detail
