#pragma once

#include <functional>
#include <optional>
#include <string>

/// Whether MPI may be given pointers to a GPU's memory. No standard call tells.
namespace lacuna::detail {

enum class GpuBackend { other, cuda, hip };

/// The one that Kokkos was built with.
GpuBackend gpu_backend();

/// What the MPI library in use says of itself. It may not be the one that was compiled for.
struct MpiDescription {
  std::string version;  ///< from MPI_Get_library_version
  /// The answer of the extension of this name, or false if the library lacks it.
  std::function<bool(const char*)> query;
  std::string cray_switch;                   ///< MPICH_GPU_SUPPORT_ENABLED
  std::optional<bool> open_mpi_cuda_switch;  ///< the parameter opal_cuda_support
};

/// False in doubt, since a message through host memory is only slower.
bool is_gpu_aware(const MpiDescription& mpi, GpuBackend backend);

}  // namespace lacuna::detail
