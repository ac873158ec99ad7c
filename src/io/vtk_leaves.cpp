#include "io/vtk_leaves.hpp"

#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "distributed/messages.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

namespace lacuna::detail {
namespace {

/// A coarse row, and the number of a fine cell within it, with a0 slowest.
using Child = std::pair<std::int32_t, std::int32_t>;

/// The active fine cells in this rank's coarse cells, in order. Any rank may own either, so they
/// meet on a rank that the coarse cell's hash picks.
std::vector<Child> find_children(const Communicator& ranks, const char* operation,
                                 const std::vector<Coordinate>& coarse,
                                 const std::vector<Coordinate>& fine, const Index3& ratio) {
  struct Note {
    Corner parent;
    std::int64_t number;  ///< the parent's row, or the child's number
  };
  ByRank<Note> parents;
  ByRank<Note> children;
  const auto post = [&](ByRank<Note>& notes, const Note& note) {
    notes[static_cast<int>(CornerHash()(note.parent) % ranks.size())].push_back(note);
  };
  std::int64_t row = 0;
  for (const auto& [batch, position] : coarse)
    post(parents, {{batch, position[0], position[1], position[2]}, row++});
  for (const auto& [batch, position] : fine) {
    Note note{{batch}, 0};
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t within = (position[axis] % ratio[axis] + ratio[axis]) % ratio[axis];
      note.parent[1 + axis] = (position[axis] - within) / ratio[axis];
      note.number = note.number * ratio[axis] + within;
    }
    post(children, note);
  }

  std::unordered_map<Corner, std::pair<int, std::int32_t>, CornerHash> owners;
  for (const auto& [rank, notes] : exchange_with_anyone(ranks, operation, std::move(parents))) {
    for (const Note& note : notes) owners[note.parent] = {rank, note.number};
  }
  ByRank<std::array<std::int32_t, 2>> answers;
  for (const Note& note : joined(exchange_with_anyone(ranks, operation, std::move(children)))) {
    const auto [rank, parent_row] = owners.at(note.parent);
    answers[rank].push_back({parent_row, static_cast<std::int32_t>(note.number)});
  }
  std::vector<Child> found;
  for (const auto& answer : joined(exchange_with_anyone(ranks, operation, std::move(answers))))
    found.emplace_back(answer[0], answer[1]);
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<Index3> cell_sizes(const char* operation, const std::vector<Index3>& ratios) {
  std::vector<Index3> sizes(ratios.size() + 1, 1);
  for (std::size_t level = ratios.size(); level-- > 0;) {
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t size = std::int64_t{sizes[level + 1][axis]} * ratios[level][axis];
      if (size > std::numeric_limits<std::int32_t>::max())
        fail(operation, "got levels whose cells differ in size by a factor of 2^31 or more");
      sizes[level][axis] = static_cast<std::int32_t>(size);
    }
  }
  return sizes;
}

Leaf part_of(Leaf whole, const Index3& ratio, std::int32_t number) {
  for (int axis = 2; axis >= 0; --axis) {
    whole.size[axis] /= ratio[axis];
    whole.low[1 + axis] += number % ratio[axis] * whole.size[axis];
    number /= ratio[axis];
  }
  return whole;
}

}  // namespace

std::vector<Leaf> find_leaves(const Communicator& ranks, const char* operation,
                              const std::vector<std::vector<Coordinate>>& levels,
                              const std::vector<Index3>& ratios) {
  const auto count = static_cast<std::int32_t>(levels.size());
  compare(ranks, operation, "the number of levels", {count});
  const std::vector<Index3> sizes = cell_sizes(operation, ratios);
  std::vector<Leaf> leaves;
  for (std::int32_t level = 0; level < count; ++level) {
    const std::vector<Child> children =
        level + 1 < count
            ? find_children(ranks, operation, levels[level], levels[level + 1], ratios[level])
            : std::vector<Child>();
    auto child = children.begin();
    for (std::int32_t row = 0; row < static_cast<std::int32_t>(levels[level].size()); ++row) {
      const Coordinate& cell = levels[level][row];
      Leaf whole{{cell.batch}, sizes[level], level, row};
      for (int axis = 0; axis < 3; ++axis)
        whole.low[1 + axis] = std::int64_t{cell.position[axis]} * whole.size[axis];
      if (child == children.end() || child->first != row) {
        leaves.push_back(whole);
        continue;
      }
      const Index3& ratio = ratios[level];
      for (std::int32_t number = 0; number < ratio[0] * ratio[1] * ratio[2]; ++number) {
        if (child != children.end() && *child == Child(row, number)) {
          ++child;
        } else {
          leaves.push_back(part_of(whole, ratio, number));
        }
      }
    }
  }
  return leaves;
}

}  // namespace lacuna::detail
