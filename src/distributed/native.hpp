#pragma once

#include <lacuna/distributed/mpi.hpp>

#include "distributed/mpi_access.hpp"

#if defined(LACUNA_ENABLE_MPI)
namespace lacuna::detail {

/// The duplicate behind a communicator of several ranks, for parallel HDF5.
MPI_Comm native_communicator(const Communicator& ranks);

}  // namespace lacuna::detail
#endif
