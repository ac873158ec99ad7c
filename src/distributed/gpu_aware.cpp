#include "distributed/gpu_aware.hpp"

namespace lacuna::detail {

bool is_gpu_aware(const MpiDescription& mpi, GpuBackend backend) {
  if (backend == GpuBackend::other) return false;
  // Other libraries ignore this variable, which a Cray's environment passes on to them.
  if (mpi.version.find("CRAY MPICH") != std::string::npos) return mpi.cray_switch == "1";
  if (backend == GpuBackend::hip)
    return mpi.query("MPIX_Query_rocm_support") || mpi.query("MPIX_Query_hip_support");
  // Older versions of Open MPI answer how they were built, even with their support switched off.
  return mpi.open_mpi_cuda_switch.value_or(true) && mpi.query("MPIX_Query_cuda_support");
}

}  // namespace lacuna::detail
