#pragma once

#include <lacuna/config.hpp>
#include <lacuna/distributed/communicator.hpp>

#if defined(LACUNA_ENABLE_MPI)

#include <mpi.h>

#include <cstdint>

namespace lacuna {

/// How features on a GPU reach MPI.
enum class DeviceMessages {
  automatic,  ///< `direct` if MPI says that it can read the memory of Kokkos's GPU backend
  direct,     ///< for an MPI that can read it, but does not say so
  staged,     ///< through pinned host memory
};

struct CommunicatorOptions {
  DeviceMessages device_messages = DeviceMessages::automatic;
  /// Sums over rows, and so gradients and training, get the same bits on any number of ranks, one
  /// included. Such sums then need a set from balance(), or one that output_coords() has derived
  /// from that, and throw InvalidArgument on any other. So do sum_of_ranks() and
  /// nn::average_gradients() on several ranks.
  bool reproducible_sums = false;
  /// For `reproducible_sums`: ranks own whole blocks of this many rows. It is a power of two from
  /// 64 to 65536, and the bits depend on it. Larger blocks cost less, but share the work less
  /// evenly.
  std::int32_t block_rows = 1024;
};

/// Duplicates any intracommunicator, so Lacuna's messages never meet the caller's. Collective, as
/// MPI_Comm_dup is. Ranks may drop their copies at different times, or keep them past MPI_Finalize.
/// Lacuna never starts or stops MPI. Throws InvalidArgument if that is not running, if its
/// thread level does not allow the calling thread, or if the ranks differ in how they sum.
Communicator make_communicator(MPI_Comm ranks, const CommunicatorOptions& options = {});

/// If a call that sends nothing fails on some ranks, the others throw from a later call. They may
/// then be in different time steps, so every call that communicates throws until all have called
/// this. Call it where they are in the same step again.
void resynchronize(const Communicator& ranks);

}  // namespace lacuna

#endif
