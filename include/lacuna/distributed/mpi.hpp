#pragma once

#include <lacuna/config.hpp>
#include <lacuna/distributed/communicator.hpp>

#if defined(LACUNA_ENABLE_MPI)

#include <mpi.h>

namespace lacuna {

/// How features on a GPU reach MPI.
enum class DeviceMessages {
  automatic,  ///< `direct` if MPI says that it can read the GPU's memory
  direct,
  staged,  ///< through pinned host memory
};

struct CommunicatorOptions {
  DeviceMessages device_messages = DeviceMessages::automatic;
};

/// Duplicates any intracommunicator, so Lacuna's messages never meet the caller's. The duplicate is
/// freed with the last copy. Collective. MPI must be running, at MPI_THREAD_FUNNELED or above if
/// Kokkos has threads; Lacuna never starts or stops it.
Communicator make_communicator(MPI_Comm ranks, const CommunicatorOptions& options = {});

}  // namespace lacuna

#endif
