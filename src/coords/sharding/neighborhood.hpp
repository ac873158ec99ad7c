#pragma once

#include "coords/sharding/boxes.hpp"
#include "distributed/messages.hpp"
#include "distributed/stamp.hpp"

#include <memory>

/// Which ranks may have cells that another wants. Finding that out takes all ranks, so it is done
/// with a margin: the answer then also holds for coarser and finer levels, and for a grid that has
/// moved a little. All else is asked of those neighbours alone.
namespace lacuna::detail {

struct Neighborhood;

/// How a set lies in a Neighborhood. It is the same on all ranks.
struct Placement {
  std::shared_ptr<const Neighborhood> neighborhood;
  /// The size of the set's cells, in those of the set for which the neighbourhood was found.
  std::array<double, 4> unit = {1, 1, 1, 1};
  /// How far, in the latter, a cell may lie from those that its rank had then.
  double slack = 0;
  Stamp stamp = {};

  [[nodiscard]] bool holds() const { return neighborhood && stamp.holds(); }
};

/// Collective. For a set whose cells on this rank lie in `boxes`. If those of all ranks are close
/// to the last ones for which a neighbourhood was found, it takes that one.
Placement place_boxes(const Communicator& ranks, const char* operation, const Topology& topology,
                      const std::vector<Box>& boxes);

/// That of the cells which each rank's own cells reach through a geometry. It does not hold if they
/// may lie too far out for the neighbourhood to be of use.
Placement place_outputs(const Communicator& ranks, Placement input, const Geometry& geometry);

/// The cells of one side of a geometry.
struct Footprint {
  const BoxTree& boxes;  ///< this rank's
  Placement placement;
};

struct Inquiry {
  /// For each rank that has asked, at most one box within each of this rank's.
  ByRank<Box> wanted;
  std::vector<int> asked;  ///< by this rank
};

/// Collective. Each rank tells the others which of their inputs its outputs may read. It costs a
/// step of all ranks unless both sides have placements in one neighbourhood.
Inquiry inquire(const Communicator& ranks, const char* operation, const Topology& input_topology,
                const Footprint& input, const Geometry& geometry, const Footprint& output,
                bool asks_only_lower_ranks);

}  // namespace lacuna::detail
