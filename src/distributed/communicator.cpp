#include "distributed/transport.hpp"

#include <Kokkos_Core.hpp>

namespace lacuna {

int Communicator::rank() const { return transport_ ? transport_->rank : 0; }
int Communicator::size() const { return transport_ ? transport_->size : 1; }
int Communicator::node_rank() const { return transport_ ? transport_->node_rank : 0; }
int Communicator::node_size() const { return transport_ ? transport_->node_size : 1; }

int choose_device(const Communicator& world) {
  int devices = 0;
#if defined(KOKKOS_ENABLE_CUDA)
  static_cast<void>(cudaGetDeviceCount(&devices));
#elif defined(KOKKOS_ENABLE_HIP)
  static_cast<void>(hipGetDeviceCount(&devices));
#endif
  // With none to be found, Kokkos says why as it starts.
  return world.node_rank() % (devices > 0 ? devices : 1);
}

}  // namespace lacuna
