#pragma once

#include "io/vtk_leaves.hpp"

#include <cstdint>
#include <vector>

namespace lacuna::detail {

/// The corners of the cells of all ranks, numbered in the order in which the rows first reach them.
/// Cells of one sample that touch share their corners, whichever ranks and levels own them.
struct SharedCorners {
  std::vector<Corner> own;                 ///< those that no lower rank reaches, in order
  std::vector<std::int64_t> connectivity;  ///< eight numbers for each own cell, with a0 fastest
};

/// Collective.
SharedCorners share_corners(const Communicator& ranks, const char* operation,
                            const std::vector<Leaf>& cells);

}  // namespace lacuna::detail
