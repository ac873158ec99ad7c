#include "distributed/mpi_access.hpp"

#include "core/fail.hpp"

#include <mpi.h>

// MPI lets any thread make the four queries in this file, at every level.
namespace lacuna::detail {

bool is_mpi_running() {
  int has_started = 0;
  int has_ended = 0;
  MPI_Initialized(&has_started);
  MPI_Finalized(&has_ended);
  return has_started != 0 && has_ended == 0;
}

MpiAccess access_mpi(const char* operation) {
  if (!is_mpi_running()) {
    fail(operation, "MPI is not running; expected this call between MPI_Init_thread and ",
         "MPI_Finalize");
  }
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) return {};
  if (level == MPI_THREAD_SERIALIZED) {
    static std::recursive_mutex mutex;
    MpiAccess access(mutex, std::try_to_lock);
    if (access) return access;
    fail(operation, "another thread is calling MPI, which runs at MPI_THREAD_SERIALIZED; ",
         "call from one thread at a time, or start MPI at MPI_THREAD_MULTIPLE");
  }
  int is_main = 0;
  MPI_Is_thread_main(&is_main);
  if (is_main != 0) return {};
  fail(operation, "this thread may not call MPI, which runs at ",
       level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED" : "MPI_THREAD_SINGLE",
       "; call from the thread that started MPI, or start it at MPI_THREAD_MULTIPLE");
}

}  // namespace lacuna::detail
