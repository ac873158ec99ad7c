#include "coords/sharding/directory.hpp"

#include "core/draw.hpp"
#include "distributed/collectives.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// A region is 8 bricks wide, so a compact part deals with few keepers however many ranks there
/// are.
int keeper_of(const Coordinate& brick, int ranks) {
  std::uint64_t hash = draw(0, brick.batch);
  for (int axis = 0; axis < 3; ++axis) hash = mix(hash + (brick.position[axis] >> 3));
  return static_cast<int>(hash % ranks);
}

void sort_by(std::vector<BrickCells>& records, std::int32_t BrickCells::*rank) {
  sort_bricks(records);
  std::stable_sort(records.begin(), records.end(),
                   [rank](const BrickCells& a, const BrickCells& b) { return a.*rank < b.*rank; });
}

}  // namespace

void BrickRecords::add(const BrickCells& record) {
  const std::int32_t place = all_.add(record.brick, record.cells);
  last_.resize(all_.bricks().size(), not_found);
  earlier_.push_back(std::exchange(last_[place], static_cast<std::int32_t>(records_.size())));
  records_.push_back(record);
}

std::int32_t BrickRecords::owner_of(const Coordinate& cell) const {
  std::int32_t owner = not_found;
  for_each_in(brick_of(cell), [&](const BrickCells& record) {
    if ((record.cells & bit_of(cell)) != 0) owner = record.owner;
  });
  return owner;
}

Directory::Directory(const Communicator& ranks, const char* operation,
                     const std::vector<BrickCells>& claimed)
    : ranks_(ranks) {
  AllToAll<BrickCells> claims(ranks);
  for (const BrickCells& claim : claimed) {
    claims.add(keeper_of(claim.brick, ranks.size()), {claim.brick, claim.cells, ranks.rank()});
  }
  // They arrive in the order of the ranks.
  AllToAll<BrickCells> refusals(ranks);
  for (BrickCells claim : claims.exchange(operation)) {
    kept_.for_each_in(claim.brick, [&](const BrickCells& earlier) {
      const std::uint64_t taken = claim.cells & earlier.cells;
      if (taken != 0) refusals.add(claim.owner, {claim.brick, taken, earlier.owner});
      claim.cells &= ~taken;
    });
    if (claim.cells != 0) kept_.add(claim);
  }
  for (const BrickCells& refusal : refusals.exchange(operation)) lost_.add(refusal);
  for (BrickCells claim : claimed) {
    lost_.for_each_in(claim.brick,
                      [&](const BrickCells& refusal) { claim.cells &= ~refusal.cells; });
    if (claim.cells != 0) own_.add(claim.brick, claim.cells);
  }
}

Directory::Matches Directory::match(const char* operation, const CellMasks& wanted) const {
  const int rank = ranks_.rank();
  AllToAll<BrickCells> questions(ranks_);
  for (const BrickCells& entry : wanted.bricks()) {
    const std::uint64_t missing = entry.cells & ~own_.cells_in(entry.brick);
    if (missing == 0) continue;
    questions.add(keeper_of(entry.brick, ranks_.size()), {entry.brick, missing, not_found, rank});
  }
  AllToAll<BrickCells> answers(ranks_);
  for (const BrickCells& question : questions.exchange(operation)) {
    kept_.for_each_in(question.brick, [&](const BrickCells& held) {
      const BrickCells found{held.brick, held.cells & question.cells, held.owner, question.asker};
      if (found.cells == 0) return;
      answers.add(found.asker, found);
      answers.add(found.owner, found);
    });
  }
  Matches matches;
  for (const BrickCells& found : answers.exchange(operation)) {
    (found.asker == rank ? matches.to_receive : matches.to_send).push_back(found);
  }
  sort_by(matches.to_receive, &BrickCells::owner);
  sort_by(matches.to_send, &BrickCells::asker);
  return matches;
}

}  // namespace lacuna::detail
