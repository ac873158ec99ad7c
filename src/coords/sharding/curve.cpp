// The regions' keys are the leaves of a tree, each node of which has a keeper. Counts go up the
// tree and offsets come down, so nothing is sorted across ranks, and no rank hears from all.

#include "coords/sharding/curve.hpp"

#include "core/draw.hpp"
#include "distributed/messages.hpp"

#include <algorithm>
#include <limits>

namespace lacuna::detail {
namespace {

/// A sample, and 113 bits at most of the places on the curve and on the fourth axis.
__extension__ using Place = unsigned __int128;
struct Key {
  std::int64_t sample;
  Place place;

  friend bool operator<(const Key& a, const Key& b) {
    return a.sample != b.sample ? a.sample < b.sample : a.place < b.place;
  }
};

struct Counted {
  Key key;
  std::int64_t cells;
};

/// A node has up to 2^12 children.
constexpr int node_bits = 12;

int bits_for(std::int64_t value) { return value <= 0 ? 0 : 64 - __builtin_clzll(value); }

/// The bits of the samples and of the places that still tell keys apart.
struct KeyBits {
  int sample;
  int place;

  [[nodiscard]] KeyBits of_parents() const {
    const int dropped = std::min(place, node_bits);
    return {std::max(sample - (node_bits - dropped), 0), place - dropped};
  }
  [[nodiscard]] Key parent_of(const Key& key) const {
    const KeyBits next = of_parents();
    return {key.sample >> (sample - next.sample), key.place >> (place - next.place)};
  }
};

/// Collective. For each key, the cells of all ranks at lower keys, and those at that one.
// NOLINTNEXTLINE(misc-no-recursion): once for each level of the tree
std::vector<Share> stretches_of(const Communicator& ranks, const char* operation,
                                const std::vector<Counted>& own, KeyBits bits) {
  const auto keeper_of = [&](const Key& key) {
    const Key parent = bits.parent_of(key);
    const std::uint64_t hash =
        draw(draw(draw(bits.place, parent.sample), static_cast<std::uint64_t>(parent.place >> 64)),
             static_cast<std::uint64_t>(parent.place));
    return static_cast<int>(hash % ranks.size());
  };
  ByRank<Counted> reports;
  for (const Counted& entry : own) reports[keeper_of(entry.key)].push_back(entry);
  const std::vector<int> keepers = ranks_in(reports);
  const ByRank<Counted> kept = exchange_with_anyone(ranks, operation, std::move(reports));

  std::map<Key, Share> children;
  for (const Counted& entry : joined(kept)) children[entry.key].count += entry.cells;
  std::vector<Counted> parents;
  for (auto& [key, stretch] : children) {
    const Key parent = bits.parent_of(key);
    if (parents.empty() || parents.back().key < parent) parents.push_back({parent, 0});
    stretch.first = parents.back().cells;
    parents.back().cells += stretch.count;
  }
  if (const KeyBits next = bits.of_parents(); next.sample + next.place > 0) {
    const std::vector<Share> outer = stretches_of(ranks, operation, parents, next);
    std::size_t at = 0;
    for (auto& [key, stretch] : children) {
      if (parents[at].key < bits.parent_of(key)) ++at;
      stretch.first += outer[at].first;
    }
  }

  ByRank<Share> answers;
  for (const auto& [rank, list] : kept) {
    std::vector<Share>& answer = answers[rank];
    for (const Counted& entry : list) answer.push_back(children[entry.key]);
  }
  const ByRank<Share> answered = exchange_with(ranks, operation, std::move(answers), keepers);
  std::map<int, std::size_t> taken;
  std::vector<Share> stretches;
  stretches.reserve(own.size());
  for (const Counted& entry : own) {
    const int keeper = keeper_of(entry.key);
    stretches.push_back(answered.at(keeper).at(taken[keeper]++));
  }
  return stretches;
}

}  // namespace

RegionOrder order_regions(const Communicator& ranks, const char* operation,
                          const std::vector<Box>& boxes, const std::vector<std::int64_t>& cells,
                          int shift) {
  const auto region_of = [shift](const Box& box, int i) {
    return box.low[i] >> (i < 3 ? shift : 0);
  };
  // The highest of each place, and then the negated lowest.
  std::vector<std::int64_t> bounds(std::size_t{2} * Box::places,
                                   std::numeric_limits<std::int32_t>::min());
  std::int64_t own_cells = 0;
  for (std::size_t at = 0; at < boxes.size(); ++at) {
    for (int i = 0; i < Box::places; ++i) {
      bounds[i] = std::max(bounds[i], region_of(boxes[at], i));
      bounds[Box::places + i] = std::max(bounds[Box::places + i], -region_of(boxes[at], i));
    }
    own_cells += cells[at];
  }
  all_reduce(ranks, operation, bounds, Combine::max);
  const auto lowest = [&](int i) { return -bounds[Box::places + i]; };
  const auto bits = [&](int i) { return bits_for(bounds[i] - lowest(i)); };
  RegionOrder order{{lowest(0), lowest(1), lowest(2)},
                    std::max({bits(0), bits(1), bits(2)}),
                    all_reduce(ranks, operation, own_cells, Combine::sum),
                    {}};

  std::vector<Counted> own;
  own.reserve(boxes.size());
  for (std::size_t at = 0; at < boxes.size(); ++at) {
    const auto from_corner = [&](int i) {
      return static_cast<std::uint32_t>(region_of(boxes[at], i) - lowest(i));
    };
    const auto place =
        hilbert_place<Place>(from_corner(0), from_corner(1), from_corner(2), order.levels);
    own.push_back({{from_corner(Box::sample), place << bits(3) | from_corner(3)}, cells[at]});
  }
  order.stretches =
      stretches_of(ranks, operation, own, {bits(Box::sample), 3 * order.levels + bits(3)});
  return order;
}

}  // namespace lacuna::detail
