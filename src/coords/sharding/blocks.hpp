#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include "distributed/collectives.hpp"

/// The ownership that reproducible sums need. A set is *in blocks* if the order of all its rows
/// does not depend on the ranks, and each rank's first row is a multiple of sum_block_rows(). A
/// block's sum then has the same bits wherever it lies, and exact_sums.hpp adds the blocks.
///
/// balance() gives such a set. The order of a derived set follows from that of its source, so it
/// stays in blocks if some of its rows change owners.
namespace lacuna::detail {

struct Placement;

/// What a sum over a set's rows needs to know.
struct Blocks {
  const Communicator* ranks = nullptr;  ///< null unless they make reproducible sums
  bool are_whole = false;               ///< the set is in blocks

  /// The rows of a block, or 0 for the usual sums. Throws InvalidArgument if the sum is meant to be
  /// reproducible and cannot be.
  [[nodiscard]] std::int32_t checked_rows(const char* operation) const;
};

/// Valid while the set lives.
template <class Device>
Blocks blocks_of(const CoordinateSet<Device>& set);

/// Divides rows among ranks as evenly as their blocks allow, if they have any.
class Shares {
 public:
  /// Throws InvalidArgument for more blocks than can be added exactly.
  Shares(const char* operation, const Communicator& ranks, std::int64_t rows);

  [[nodiscard]] Share of(int rank) const;
  [[nodiscard]] int owner_of(std::int64_t row) const;

 private:
  int ranks_;
  std::int64_t rows_;
  std::int64_t block_rows_;
  std::int64_t blocks_;
};

/// claim_cells(), with the rows then moved to the ranks whose shares they lie in.
template <class Device>
CoordinateSet<Device> claim_blocks(const Exec<Device>& exec, const char* operation,
                                   const CoordinateSet<Device>& local, const Placement& placement,
                                   const SetOptions& options, std::optional<std::int32_t> capacity);

}  // namespace lacuna::detail
