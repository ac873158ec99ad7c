#pragma once

#include "core/buffer.hpp"
#include "distributed/messages.hpp"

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

/// The rows that go to, or come from, each peer.
using RowsByRank = std::map<int, std::int64_t>;

/// A route that is still without its `sent_rows`. Throws InvalidArgument if this rank would have
/// too many rows.
Route make_route(const Communicator& ranks, const char* operation, std::int32_t own_rows,
                 const RowsByRank& sends, const RowsByRank& receives);

/// One use of a route. The messages go at once, so work launched before finish() overlaps them.
template <class Device>
class Exchange {
 public:
  /// From `rows`, which are the own ones, to `ghosts`, which must outlive this object.
  static Exchange to_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                            const void* rows, void* ghosts, std::int64_t row_bytes);
  /// From `ghosts` to a buffer that has a row for each of `route.sent_rows`.
  static Exchange from_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                              const void* ghosts, void* returned, std::int64_t row_bytes);

  /// Moves on these messages, and any sums that are under way.
  void poll() noexcept;
  /// What has arrived is then ready in order on `exec`.
  void finish(const Exec<Device>& exec);

 private:
  Exchange(const Exec<Device>& exec, const char* operation, const Route& route,
           std::int64_t row_bytes, bool is_to_ghosts, Buffer<char> outgoing, void* incoming);

  const Route& route_;
  void* incoming_;
  Buffer<char> staged_;  ///< for what comes in, unless MPI reaches the device
  std::optional<Transfer> transfer_;
  std::exception_ptr failure_;  ///< in poll()
};

/// A copy of the own rows with the ghosts after them.
template <class Device>
Buffer<char> with_ghosts(const Exec<Device>& exec, const char* operation, const Route& route,
                         const void* rows, std::int64_t row_bytes);

/// Adds what from_ghosts() has brought to the owners' rows, in the order of the ranks.
template <class T, class Device>
void add_returned(const Exec<Device>& exec, const Route& route, const T* returned, T* rows,
                  std::int64_t channels);

}  // namespace lacuna::detail
