#include "distributed/gpu_aware.hpp"

#include "distributed/ranks.hpp"
#include "distributed/transport.hpp"

#include <cstdlib>

namespace lacuna::test {
namespace {

using detail::GpuBackend;

constexpr const char* open_mpi = "Open MPI v5.0.3, package: Open MPI";
constexpr const char* mpich = "MPICH Version:      4.2.1";
constexpr const char* cray = "MPI VERSION    : CRAY MPICH version 8.1.28.2 (ANL base 3.4a2)";

/// The backends whose memory goes to an MPI that says yes to one query.
std::string backends(const char* version, const std::string& query, const char* cray_switch = "",
                     std::optional<bool> cuda_switch = {}) {
  const detail::MpiDescription mpi{version, [&](const char* name) { return name == query; },
                                   cray_switch, cuda_switch};
  CHECK(!is_gpu_aware(mpi, GpuBackend::other));
  return std::string(is_gpu_aware(mpi, GpuBackend::cuda) ? "cuda" : "") +
         (is_gpu_aware(mpi, GpuBackend::hip) ? "hip" : "");
}

}  // namespace

TEST_CASE("device pointers go only to an MPI that reads this backend's memory", "[gpu_aware]") {
  CHECK(backends(open_mpi, "").empty());
  CHECK(backends(open_mpi, "MPIX_Query_cuda_support", "", true) == "cuda");
  CHECK(backends(open_mpi, "MPIX_Query_cuda_support", "", false).empty());
  CHECK(backends(open_mpi, "MPIX_Query_rocm_support", "", false) == "hip");
  CHECK(backends(mpich, "MPIX_Query_cuda_support") == "cuda");
  CHECK(backends(mpich, "MPIX_Query_hip_support") == "hip");
  CHECK(backends(mpich, "MPIX_Query_ze_support").empty());
}

TEST_CASE("Cray's switch for GPUs counts under Cray's MPI alone", "[gpu_aware]") {
  CHECK(backends(cray, "", "1") == "cudahip");
  CHECK(backends(cray, "MPIX_Query_cuda_support", "0").empty());
  CHECK(backends(cray, "MPIX_Query_cuda_support").empty());
  CHECK(backends(open_mpi, "", "1").empty());
  CHECK(backends(mpich, "", "1").empty());
  CHECK(backends(mpich, "MPIX_Query_hip_support", "0") == "hip");

#if !defined(CRAY_MPICH_VERSION)
  const auto sends_directly = [] {
    return detail::Transport::of(make_communicator(MPI_COMM_WORLD)).reads_device_memory;
  };
  const bool usually = sends_directly();
  setenv("MPICH_GPU_SUPPORT_ENABLED", usually ? "0" : "1", 1);
  CHECK(sends_directly() == usually);
  unsetenv("MPICH_GPU_SUPPORT_ENABLED");
#endif
}

}  // namespace lacuna::test
