#pragma once

#include <lacuna/distributed/communicator.hpp>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

/// Steps that all ranks take, on values in host memory. On one rank they send nothing. None waits
/// for a message that will not be sent: see protocol.hpp.
namespace lacuna::detail {

enum class Number { int64, float32, float64 };
enum class Combine { sum, max };

/// Sends nothing. If the ranks differ in `values`, which `subject` names, no later message arrives,
/// and the next call that communicates throws InvalidArgument on all.
void compare(const Communicator& ranks, const char* operation, const char* subject,
             std::initializer_list<std::int64_t> values = {});

/// compare(), and then waits for all ranks. Throws what another rank has thrown, Error if one has
/// left, or InvalidArgument if they differ in anything that they have done.
void agree(const Communicator& ranks, const char* operation, const char* subject,
           std::initializer_list<std::int64_t> values = {});

/// A number for something that distributed ranks are making, which is equal on all, and new.
std::uint64_t shared_name(const Communicator& ranks);

/// Whether this thread has a collective call open.
bool is_within_together(const Communicator& ranks);

/// Locks each rank's `mutex`, for collective steps under it. Unless all get theirs, all let go and
/// try again, so threads with different communicators cannot deadlock by locking in different
/// orders.
std::unique_lock<std::recursive_mutex> lock_on_all_ranks(const Communicator& ranks,
                                                         const char* operation,
                                                         std::recursive_mutex& mutex);

void all_reduce(const Communicator& ranks, const char* operation, void* values, std::int64_t count,
                Number type, Combine combine);

inline void all_reduce(const Communicator& ranks, const char* operation,
                       std::vector<std::int64_t>& values, Combine combine) {
  all_reduce(ranks, operation, values.data(), values.size(), Number::int64, combine);
}

std::int64_t all_reduce(const Communicator& ranks, const char* operation, std::int64_t value,
                        Combine combine);

inline bool on_any_rank(const Communicator& ranks, const char* operation, bool holds) {
  return all_reduce(ranks, operation, holds ? 1 : 0, Combine::max) != 0;
}

/// What each rank needs to know of a count that all have.
struct Tally {
  std::int64_t before = 0;  ///< the sum over the lower ranks
  std::int64_t total = 0;
  std::int64_t most = 0;     ///< the largest of a second number
  std::uint64_t digest = 0;  ///< of every rank's two numbers
};
Tally tally(const Communicator& ranks, const char* operation, std::int64_t count,
            std::int64_t second);

/// The value of each rank.
std::vector<std::int64_t> all_gather(const Communicator& ranks, const char* operation,
                                     std::int64_t value);

/// The bytes of all ranks, one after another.
std::vector<char> all_gather(const Communicator& ranks, const char* operation, const void* data,
                             std::int64_t bytes);

/// Rank 0's.
std::string broadcast(const Communicator& ranks, const char* operation, std::string text);
void broadcast(const Communicator& ranks, const char* operation, void* data, std::int64_t bytes);

/// Rank 0 calls `take` with the bytes of each rank in turn, and holds only one rank's at a time.
void relay_to_first(const Communicator& ranks, const char* operation, std::string_view bytes,
                    const std::function<void(std::string_view)>& take);

/// The items from `first` on that one rank takes of some that are split evenly.
struct Share {
  std::int64_t first;
  std::int64_t count;
};
Share even_share(std::int64_t items, int rank, int size);
inline Share even_share(std::int64_t items, const Communicator& ranks) {
  return even_share(items, ranks.rank(), ranks.size());
}
/// The rank whose even share has an item.
int sharer_of(std::int64_t item, std::int64_t items, int size);

/// CommunicatorOptions::block_rows if these ranks make reproducible sums, and otherwise 0. That
/// holds for a single rank too.
std::int32_t sum_block_rows(const Communicator& ranks);

}  // namespace lacuna::detail
