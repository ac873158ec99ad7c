#pragma once

#include <mutex>

/// Which thread may call MPI, and when. Only a build with MPI defines these.
namespace lacuna::detail {

bool is_mpi_running();

/// Lives around a thread's calls of MPI.
using MpiAccess = std::unique_lock<std::recursive_mutex>;

/// Throws InvalidArgument unless MPI is running, at a thread level that lets this thread call now.
/// It never waits: ranks whose threads took their turns in different orders would deadlock.
MpiAccess access_mpi(const char* operation);

/// For another library that calls MPI as it starts, which a worker thread may be unable to do.
/// If this is set, make_communicator() calls it.
inline void (*start_mpi_client)() = nullptr;

}  // namespace lacuna::detail
