#include "io/vtk_corners.hpp"

#include "distributed/collectives.hpp"
#include "distributed/messages.hpp"

#include <algorithm>
#include <unordered_map>

namespace lacuna::detail {
namespace {

constexpr int corners_per_cell = 8;

/// As if this rank were alone.
SharedCorners number_locally(const std::vector<Leaf>& cells) {
  SharedCorners local;
  local.connectivity.reserve(cells.size() * corners_per_cell);
  std::unordered_map<Corner, std::int64_t, CornerHash> numbers(2 * cells.size());
  for (const Leaf& cell : cells) {
    for (std::int64_t bits = 0; bits < corners_per_cell; ++bits) {
      Corner corner = cell.low;
      for (int axis = 0; axis < 3; ++axis) corner[1 + axis] += (bits >> axis & 1) * cell.size[axis];
      const auto [entry, is_new] = numbers.try_emplace(corner, local.own.size());
      if (is_new) local.own.push_back(corner);
      local.connectivity.push_back(entry->second);
    }
  }
  return local;
}

/// A corner by its local number on some rank.
struct Place {
  std::int64_t rank;
  std::int64_t number;
};

/// One corner on the lowest rank that has it, and on another.
struct Duplicate {
  Place original;
  Place copy;
};

/// The duplicates in which this rank has a part. A rank picked by a corner's hash finds them.
std::vector<Duplicate> find_duplicates(const Communicator& ranks, const char* operation,
                                       const SharedCorners& local) {
  struct Claim {
    Corner corner;
    Place place;
  };
  std::vector<std::uint8_t> cells_around(local.own.size());
  for (const std::int64_t number : local.connectivity) ++cells_around[number];
  ByRank<Claim> claims;
  for (std::size_t i = 0; i < local.own.size(); ++i) {
    if (cells_around[i] == corners_per_cell) continue;  // no other rank's cell can touch it
    claims[static_cast<int>(CornerHash()(local.own[i]) % ranks.size())].push_back(
        {local.own[i], {ranks.rank(), static_cast<std::int64_t>(i)}});
  }
  // They arrive in the order of the ranks.
  std::unordered_map<Corner, Place, CornerHash> originals;
  ByRank<Duplicate> duplicates;
  for (const Claim& claim : joined(exchange_with_anyone(ranks, operation, std::move(claims)))) {
    const auto [entry, is_new] = originals.try_emplace(claim.corner, claim.place);
    if (is_new) continue;
    for (const Place& place : {entry->second, claim.place})
      duplicates[static_cast<int>(place.rank)].push_back({entry->second, claim.place});
  }
  return joined(exchange_with_anyone(ranks, operation, std::move(duplicates)));
}

}  // namespace

SharedCorners share_corners(const Communicator& ranks, const char* operation,
                            const std::vector<Leaf>& cells) {
  SharedCorners corners = number_locally(cells);
  if (!ranks.is_distributed()) return corners;
  const std::vector<Duplicate> duplicates = find_duplicates(ranks, operation, corners);

  constexpr std::int64_t elsewhere = -1;
  std::vector<std::int64_t> global(corners.own.size());
  for (const Duplicate& duplicate : duplicates) {
    if (duplicate.copy.rank == ranks.rank()) global[duplicate.copy.number] = elsewhere;
  }
  const std::int64_t first =
      tally(ranks, operation, global.size() - std::count(global.begin(), global.end(), elsewhere),
            0)
          .before;
  std::int64_t kept = 0;
  for (std::size_t i = 0; i < global.size(); ++i) {
    if (global[i] == elsewhere) continue;
    global[i] = first + kept;
    corners.own[kept++] = corners.own[i];
  }
  corners.own.resize(kept);

  struct Renumbering {
    std::int64_t local;
    std::int64_t global;
  };
  ByRank<Renumbering> answers;
  for (const auto& [original, copy] : duplicates) {
    if (original.rank == ranks.rank())
      answers[static_cast<int>(copy.rank)].push_back({copy.number, global[original.number]});
  }
  for (const Renumbering& answer :
       joined(exchange_with_anyone(ranks, operation, std::move(answers))))
    global[answer.local] = answer.global;
  for (std::int64_t& number : corners.connectivity) number = global[number];
  return corners;
}

}  // namespace lacuna::detail
