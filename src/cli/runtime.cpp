#include "cli/runtime.hpp"

#include <lacuna/core/error.hpp>
#include <lacuna/distributed/mpi.hpp>

#include "core/start_kokkos.hpp"

#include <sched.h>
#include <Kokkos_Core.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace lacuna::cli {
namespace {

/// Left alone, each rank would start a thread for every core that it may use.
int threads_for(const Communicator& ranks) {
  const bool is_given =
      std::getenv("OMP_NUM_THREADS") != nullptr || std::getenv("KOKKOS_NUM_THREADS") != nullptr;
  if (ranks.node_size() == 1 || is_given) return 0;
  int threads = static_cast<int>(std::thread::hardware_concurrency()) / ranks.node_size();
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    threads = std::min(threads, CPU_COUNT(&allowed));
#endif
  return std::max(threads, 1);
}

bool is_launched() {
  if (std::getenv("LACUNA_NO_MPI") != nullptr) return false;
  const auto variables = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"};
  return std::any_of(variables.begin(), variables.end(),
                     [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

KokkosRuntime::KokkosRuntime(const Communicator& ranks) {
  // Kokkos's advice on thread binding would land among the lines that callers parse.
  setenv("KOKKOS_DISABLE_WARNINGS", "1", 0);
  detail::start_kokkos(ranks.node_size() > 1 ? choose_device(ranks) : -1, threads_for(ranks));
}

KokkosRuntime::~KokkosRuntime() { Kokkos::finalize(); }

#if defined(LACUNA_ENABLE_MPI)
MpiRuntime::MpiRuntime() {
  if (!is_launched()) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  ranks_ = make_communicator(MPI_COMM_WORLD);
  if (ranks_.rank() != 0 && std::freopen("/dev/null", "w", stdout) == nullptr) {
    throw Error("cannot open /dev/null");
  }
}

MpiRuntime::~MpiRuntime() {
  // A launcher ends all ranks as soon as one exits with an error, so rank 0 must have printed it.
  std::fflush(nullptr);
  ranks_ = {};
  if (is_launched()) MPI_Finalize();
}
#else
MpiRuntime::MpiRuntime() {
  if (is_launched())
    std::fputs("warning: this build has no MPI, so each rank runs alone\n", stderr);
}

MpiRuntime::~MpiRuntime() = default;
#endif

}  // namespace lacuna::cli
