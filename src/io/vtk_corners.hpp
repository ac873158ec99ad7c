#pragma once

#include <lacuna/coords/coordinate.hpp>
#include <lacuna/distributed/communicator.hpp>

#include <array>
#include <cstdint>
#include <vector>

namespace lacuna::detail {

/// (batch, a0, a1, a2) of a cell's corner. The last cell's far corner does not fit in 32 bits.
using Corner = std::array<std::int64_t, 4>;

/// The corners of the cells of all ranks, numbered in the order in which the rows first reach them.
/// Cells of one sample that touch share their corners, whichever ranks own them.
struct SharedCorners {
  std::vector<Corner> own;                 ///< those that no lower rank reaches, in order
  std::vector<std::int64_t> connectivity;  ///< eight numbers for each own cell, with a0 fastest
};

/// Collective.
SharedCorners share_corners(const Communicator& ranks, const char* operation,
                            const Coordinate* cells, std::int64_t rows);

}  // namespace lacuna::detail
