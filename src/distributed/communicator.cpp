#include "distributed/transport.hpp"

namespace lacuna {

int Communicator::rank() const { return transport_ ? transport_->rank : 0; }
int Communicator::size() const { return transport_ ? transport_->size : 1; }
int Communicator::node_rank() const { return transport_ ? transport_->node_rank : 0; }
int Communicator::node_size() const { return transport_ ? transport_->node_size : 1; }

}  // namespace lacuna
