#pragma once

#include "distributed/transport.hpp"

/// How the other ranks learn that one has stopped using a communicator.
///
/// A rank that drops its last copy, finalises MPI or exits casts one last vote, and does not
/// wait for it. In a correct program that meets the last ones of the others, whenever they come.
/// Otherwise it meets the vote of those that are waiting for it, and they throw.
namespace lacuna::detail {

/// The handle for Communicator's copies. The transport lives on until its last vote is over.
/// Needs access_mpi().
std::shared_ptr<Transport> watch_for_departure(std::unique_ptr<Transport> transport);

/// Starts the last votes that were put off because their threads could not call MPI. Needs
/// access_mpi().
void announce_late_departures();

}  // namespace lacuna::detail
