#pragma once

#include "io/files.hpp"
#include "segment/equal_ranks.hpp"

/// Each rank reads its own copy of an input, and takes its share by row number. So the copies must
/// be equal, down to their order. Both functions are collective, and throw on all ranks.
namespace lacuna::cli {

using segment::require_equal;

inline void require_equal_files(const char* command, const std::vector<std::string>& paths,
                                const Communicator& ranks) {
  if (!ranks.is_distributed()) return;
  for (const std::string& path : paths)
    require_equal(command, "their copies of " + path, detail::digest_of_file(command, path), ranks);
}

}  // namespace lacuna::cli
