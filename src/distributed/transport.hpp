#pragma once

#include <lacuna/distributed/communicator.hpp>

#include "distributed/fault.hpp"
#include "distributed/mpi_access.hpp"
#include "distributed/protocol.hpp"

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

namespace lacuna::detail {

/// Messages or a collective under way. The destructor waits for them.
class Requests {
 public:
  virtual ~Requests() = default;
  /// A synchronous send is done only once its peer has begun to receive it.
  virtual void send(int peer, int tag, const char* data, int bytes, bool is_synchronous) = 0;
  virtual void receive(int peer, int tag, char* data, int bytes) = 0;
  /// Lets MPI move them on, which most libraries do only inside a call. True once all are done.
  virtual bool poll() = 0;
  /// No buffer is written after this. A send cannot be taken back.
  virtual void cancel_receives() noexcept = 0;
  /// The destructor then does not wait for the sends.
  virtual void detach() noexcept = 0;
};

/// A message that waits to be received.
struct Arrival {
  int peer;
  int tag;
  int bytes;
};

/// All that the library asks of MPI. Nothing here guards against a rank that has failed, so other
/// topics go through collectives.hpp and messages.hpp.
class Transport {
 public:
  static constexpr int any = -1;

  /// Null unless it came from MPI.
  static Transport* behind(const Communicator& ranks) { return ranks.transport_.get(); }
  static Transport& of(const Communicator& ranks) { return *behind(ranks); }

  virtual ~Transport() = default;
  /// As access_mpi().
  virtual MpiAccess access() = 0;
  /// Gives back what it holds of MPI's. Nothing is sent after that.
  virtual void release() = 0;

  /// Both work in place, and pair only with themselves on the other ranks.
  virtual std::unique_ptr<Requests> start_max(std::int64_t* values, int count) = 0;
  virtual std::unique_ptr<Requests> start_first_fault(Fault& fault) = 0;
  virtual std::int64_t sum(std::int64_t value) = 0;
  virtual void broadcast(void* data, std::int64_t bytes, int root) = 0;

  virtual std::unique_ptr<Requests> new_requests() = 0;
  /// The peer and the tag may be `any`.
  virtual std::optional<Arrival> probe(int peer, int tag) = 0;
  virtual void receive(const Arrival& arrival, char* data) = 0;

  int rank = 0;
  int size = 1;
  int node_rank = 0;
  int node_size = 1;
  int most_tag = 32767;
  bool reads_device_memory = false;
  std::int32_t sum_block_rows = 0;  ///< see the function of this name
  /// MPI counts in int, so longer messages go in pieces.
  std::int64_t piece_bytes = std::int64_t{1} << 30;
  /// Messages sent less messages received. Its sum over the ranks is the number under way.
  std::int64_t unmatched = 0;
  /// Since the start, for measurements.
  std::int64_t messages_sent = 0;
  std::int64_t bytes_sent = 0;
  std::chrono::steady_clock::duration time_waited = {};

  Protocol protocol;
};

}  // namespace lacuna::detail
