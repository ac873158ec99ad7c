#pragma once

#include "core/buffer.hpp"
#include "distributed/collectives.hpp"

#include <exception>
#include <optional>

/// Moving rows on a device between ranks. A rank *owns* some rows of a set. Its *ghosts* are copies
/// of rows that others own, and are numbered on from its own, by owner.
namespace lacuna::detail {

/// Some adjacent rows of a buffer, which go to or come from one rank.
struct PeerRows {
  int peer;
  std::int64_t first;
  std::int64_t count;
};

/// Which own rows are whose ghosts. It is safe to read on any instance.
struct Route {
  Communicator ranks;
  std::int64_t id = 0;
  std::int32_t own_rows = 0;
  std::int32_t ghost_rows = 0;
  std::vector<PeerRows> sends;     ///< of `sent_rows`
  std::vector<PeerRows> receives;  ///< of the ghosts
  Buffer<std::int32_t> sent_rows;  ///< distinct within a range

  [[nodiscard]] std::int32_t all_rows() const { return own_rows + ghost_rows; }
};

/// A route of these ranges, given in any order with their `first` unset, and still without its
/// `sent_rows`. Throws InvalidArgument if a rank would have too many rows.
Route make_route(const Communicator& ranks, const char* operation, std::int32_t own_rows,
                 std::vector<PeerRows> sends, std::vector<PeerRows> receives);

/// One use of a route. Work launched between the constructor and finish() overlaps both the ranks'
/// agreement and the messages, which start once that has passed.
template <class Device>
class Exchange {
 public:
  /// From `rows`, which are the own ones, to `ghosts`. Both must outlive this object.
  static Exchange to_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                            const void* rows, void* ghosts, std::int64_t row_bytes);
  /// From `ghosts` to a buffer that has a row for each of `route.sent_rows`.
  static Exchange from_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                              const void* ghosts, void* returned, std::int64_t row_bytes);

  /// After a failure on this rank, it still does its part for the others.
  ~Exchange();
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  void poll() noexcept;
  /// What has arrived is then ready in order on `exec`.
  void finish(const Exec<Device>& exec);

 private:
  struct Side {
    const std::vector<PeerRows>* ranges;
    Buffer<char> on_device;
    Buffer<char> staged;  ///< null if MPI reaches the device
  };
  Exchange(const Exec<Device>& exec, const char* operation, const Route& route,
           std::int64_t row_bytes, Side outgoing, Side incoming);
  void post();
  void complete();

  const Route& route_;
  std::int64_t row_bytes_;
  Side outgoing_;
  Side incoming_;
  std::optional<Agreement> agreement_;
  std::unique_ptr<Messages> messages_;
  std::exception_ptr failure_;  ///< in poll()
  bool is_complete_ = false;
};

/// A copy of the own rows with the ghosts after them, or with no ghosts `rows` itself.
template <class Device>
Buffer<char> with_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                         const void* rows, std::int64_t row_bytes);

/// Its adjoint, in place: each ghost is added to its owner's row, in the order of the ranks.
template <class T, class Device>
void return_ghosts(const Exec<Device>& exec, const char* operation, const Route& route, T* rows,
                   std::int64_t channels);

}  // namespace lacuna::detail
