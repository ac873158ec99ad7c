// Nearby rows propose the same cells, so a small table of the latest ones drops most repeats
// without an atomic. The rest go to the shared hash table in batches, whose slots are prefetched.

#include "coords/proposal_sieve.hpp"

#include "coords/hash_build.hpp"
#include "core/instantiate.hpp"
#include "core/uneven_work.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// Takes rows in rising order.
template <class Source>
class Sieve {
 public:
  Sieve(const Source& proposals, const HashIndex& index, SetStatus* status)
      : proposals_(proposals), index_(index), status_(status) {
    std::fill_n(recent_, 1 << recent_bits, Coordinate{-1, {0, 0, 0}});  // a cell of no valid set
  }

  void add_row(std::int32_t row) {
    const Coordinate from = proposals_.input[row];
    Position along[3][most_proposals_at_once];
    for (int axis = 0; axis < 3; ++axis) {
      for (int place = 0; place < proposals_.most[axis]; ++place) {
        std::int64_t at = 0;
        const bool exists = proposals_.position(axis, from.position[axis], place, at);
        along[axis][place] = {static_cast<std::int32_t>(at),
                              (exists ? 0U : absent) | (fits_int32(at) ? 0U : overflowing)};
      }
    }
    std::int32_t proposal = row * proposals_.per_row;
    int count = count_;
    for (int i = 0; i < proposals_.most[0]; ++i) {
      for (int j = 0; j < proposals_.most[1]; ++j) {
        for (int k = 0; k < proposals_.most[2]; ++k, ++proposal) {
          const unsigned faults = along[0][i].faults | along[1][j].faults | along[2][k].faults;
          if (faults == overflowing) status_->report(SetStatus::overflow, row);
          const Coordinate cell{from.batch, {along[0][i].at, along[1][j].at, along[2][k].at}};
          const bool is_new = faults == 0 && !was_recent(cell);
          waiting_[count] = {cell, proposal};
          count += is_new ? 1 : 0;
        }
      }
    }
    count_ = count;
    if (count_ >= batch) insert_waiting();
  }

  void insert_waiting() {
    for (int i = 0; i < count_; ++i)
      __builtin_prefetch(index_.slots + index_.first_probe(waiting_[i].cell).slot);
    for (int i = 0; i < count_; ++i) {
      const std::int32_t own = waiting_[i].proposal;
      const std::int32_t loser = insert_row(index_, own, waiting_[i].cell, proposals_);
      if (loser == own) continue;
      proposals_.flip(own);
      if (loser != not_found) proposals_.flip(loser);
    }
    count_ = 0;
  }

 private:
  static constexpr int recent_bits = 10;
  static constexpr int batch = 64;
  static constexpr unsigned absent = 1;
  static constexpr unsigned overflowing = 2;

  struct Position {
    std::int32_t at;
    unsigned faults;
  };
  struct Waiting {
    Coordinate cell;
    std::int32_t proposal;
  };

  bool was_recent(const Coordinate& cell) {
    const auto bits = [&](int axis) { return static_cast<std::uint32_t>(cell.position[axis]); };
    Coordinate& last =
        recent_[(bits(0) * 0x9e3779b1U + bits(1) * 0x85ebca6bU + bits(2) * 0x2c1b3c6dU) >>
                (32 - recent_bits)];
    const bool is_same = last == cell;
    last = cell;
    return is_same;
  }

  const Source proposals_;
  const HashIndex index_;
  SetStatus* status_;
  Coordinate recent_[1 << recent_bits];
  Waiting waiting_[batch + most_proposals_at_once];
  int count_ = 0;
};

}  // namespace

template <class Source>
void sieve_on_host(const Exec<HostDevice>& exec, const Source& proposals, const HashIndex& index,
                   SetStatus* status) {
  const std::int64_t rows = proposals.rows.get();
  // A sieve forgets its cells, so parts are long if there are enough for all threads.
  const auto own_rows = std::clamp<std::int64_t>(rows / (4 * host_threads(exec)), 256, 1 << 16);
  for_each_uneven(exec, "lacuna::output_coords::deduplicate", ceil_divide(rows, own_rows),
                  [&](std::int64_t part, int) {
                    Sieve<Source> sieve(proposals, index, status);
                    const std::int64_t end = std::min(rows, (part + 1) * own_rows);
                    for (std::int64_t row = part * own_rows; row < end; ++row)
                      sieve.add_row(static_cast<std::int32_t>(row));
                    sieve.insert_waiting();
                  });
}

LACUNA_COMPILE(sieve_on_host<Proposals>)
LACUNA_COMPILE(sieve_on_host<BoxProposals>)

}  // namespace lacuna::detail
