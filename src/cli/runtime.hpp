#pragma once

#include <lacuna/distributed/communicator.hpp>

namespace lacuna::cli {

/// Kokkos runs while one of these lives, on this rank's share of its node.
class KokkosRuntime {
 public:
  explicit KokkosRuntime(const Communicator& ranks);
  ~KokkosRuntime();
  KokkosRuntime(const KokkosRuntime&) = delete;
  KokkosRuntime& operator=(const KokkosRuntime&) = delete;
};

/// The same for MPI, but only if a launcher started this process, since MPI alone takes long to
/// start. Only rank 0 keeps its standard output.
class MpiRuntime {
 public:
  MpiRuntime();
  ~MpiRuntime();
  MpiRuntime(const MpiRuntime&) = delete;
  MpiRuntime& operator=(const MpiRuntime&) = delete;

  [[nodiscard]] const Communicator& ranks() const { return ranks_; }

 private:
  Communicator ranks_;
};

}  // namespace lacuna::cli
