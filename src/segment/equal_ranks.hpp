#pragma once

#include "core/fail.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::segment {

/// Collective. Throws on all ranks unless they have the same digest of `what`.
inline void require_equal(const char* command, const std::string& what, std::int64_t digest,
                          const Communicator& ranks) {
  const std::vector<std::int64_t> all = detail::all_gather(ranks, command, digest);
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all.front()) continue;
    detail::fail(command, "ranks 0 and ", rank, " differ in ", what,
                 "; give all ranks the same files and flags");
  }
}

}  // namespace lacuna::segment
