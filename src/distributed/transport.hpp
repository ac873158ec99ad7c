#pragma once

#include <lacuna/distributed/communicator.hpp>

#include "distributed/call_log.hpp"
#include "distributed/mpi_access.hpp"

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace lacuna::detail {

enum class Number { int64, float32, float64 };
enum class Combine { sum, max };

/// How a rank stopped using a communicator.
enum class Departure { dropped, unwound, finalized, exited };

struct DepartedRank {
  int rank;
  Departure how;
};

struct Message {
  int peer;
  char* data;
  std::int64_t bytes;  ///< any number
};

/// Messages under way. The destructor waits for them.
class Messages {
 public:
  virtual ~Messages() = default;
  /// Lets MPI move them on, which most libraries do only inside a call. True once all is well done.
  virtual bool poll() = 0;
  virtual void wait() = 0;
};

/// All that the library asks of MPI. Nothing here guards against a rank that has failed, so other
/// topics go through collectives.hpp.
class Transport {
 public:
  /// Null unless it came from MPI.
  static Transport* behind(const Communicator& ranks) { return ranks.transport_.get(); }
  static Transport& of(const Communicator& ranks) { return *behind(ranks); }

  virtual ~Transport() = default;
  /// As access_mpi().
  virtual MpiAccess access() = 0;
  /// Gives back what it holds of MPI's. Nothing is sent after that.
  virtual void release() = 0;
  /// In place. All ranks get the same bits.
  virtual void reduce(void* values, std::int64_t count, Number type, Combine combine) = 0;
  /// The same for a few maxima, without waiting. It pairs only with itself on the other ranks.
  virtual std::unique_ptr<Messages> start_max(std::int64_t* values, int count) = 0;
  virtual void broadcast(void* data, std::int64_t bytes, int root) = 0;
  /// Sends value r to rank r.
  virtual std::vector<std::int64_t> all_to_all(const std::vector<std::int64_t>& values) = 0;
  virtual std::unique_ptr<Messages> start(const std::vector<Message>& sends,
                                          const std::vector<Message>& receives) = 0;

  int rank = 0;
  int size = 1;
  int node_rank = 0;
  int node_size = 1;
  bool reads_device_memory = false;
  /// MPI counts in int, so longer messages go in pieces.
  std::int64_t piece_bytes = std::int64_t{1} << 30;

  /// The thread that is within Communicator::together(). Only it touches what follows.
  std::atomic<std::thread::id> user{std::thread::id()};
  /// No agreement follows the one that a rank has left by.
  std::optional<DepartedRank> closed_by;
  /// What an inner call has thrown on this rank since the last agreement.
  std::exception_ptr caught;
  /// Ranks that have disagreed may be at different places in the program. So every agreement throws
  /// this again until the outermost call ends, which brings them back in step.
  std::string disagreement;
  CallLog calls;
  int open_operations = 0;
  /// Counts the routes made, which gives each a name that all ranks share.
  std::int64_t routes = 0;
};

}  // namespace lacuna::detail
