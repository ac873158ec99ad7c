#pragma once

#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/files.hpp"

/// Each rank reads its own copy of an input, and takes its share by row number. So the copies must
/// be equal, down to their order. Both functions are collective, and throw on all ranks.
namespace lacuna::cli {

inline void require_equal(const char* command, const std::string& what, std::int64_t digest,
                          const Communicator& ranks) {
  const std::vector<std::int64_t> all = detail::all_gather(ranks, command, digest);
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all.front()) continue;
    detail::fail(command, "ranks 0 and ", rank, " differ in ", what,
                 "; give all ranks the same files and flags");
  }
}

inline void require_equal_files(const char* command, const std::vector<std::string>& paths,
                                const Communicator& ranks) {
  if (!ranks.is_distributed()) return;
  for (const std::string& path : paths)
    require_equal(command, "their copies of " + path, detail::digest_of_file(command, path), ranks);
}

}  // namespace lacuna::cli
