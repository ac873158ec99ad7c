#pragma once

#include "distributed/transport.hpp"

#include <cstring>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

/// Steps that all ranks take, on values in host memory. On one rank they send nothing.
///
/// Each opens with an *agreement*, one small reduction of a fixed form, and
/// Communicator::together() closes with one. A rank that has failed goes straight to that last one,
/// where it meets the others at whichever comes next for them. So nobody waits for a message that
/// will not be sent.
namespace lacuna::detail {

/// Throws what another rank has thrown, or Error if one has left. Throws InvalidArgument if the
/// ranks are in different operations, differ in `values`, which `subject` names, or differ in their
/// CallLog.
void agree(const Communicator& ranks, const char* operation, const char* subject,
           std::initializer_list<std::int64_t> values = {});

/// One rank's side of an agreement that is under way, within Communicator::together().
class Agreement {
 public:
  /// As agree().
  Agreement(const Communicator& ranks, const char* operation, const char* subject,
            std::initializer_list<std::int64_t> values);
  /// For a rank that has failed.
  explicit Agreement(Transport& transport);
  /// For a rank that leaves. It needs no finish().
  Agreement(Transport& transport, Departure how);

  [[nodiscard]] bool is_over() const { return reduction_->poll(); }
  /// Whether it is over, and finish() will not throw.
  [[nodiscard]] bool has_passed() const;
  /// Waits, and throws as agree() does. Call it once.
  void finish() const;
  /// The failed rank's finish(), while it handles its exception. False once all ranks have failed,
  /// or one has left.
  [[nodiscard]] bool tell_others() const;

  Agreement(const Agreement&) = delete;
  Agreement& operator=(const Agreement&) = delete;

 private:
  /// Each becomes its maximum over the ranks.
  enum Field {
    first_to_fail,
    first_to_leave,
    first_to_catch,
    is_any_well,
    signature,
    negated_signature,
    history,
    negated_history,
    fields
  };

  void wait() const;
  [[nodiscard]] std::string describe_disagreement() const;

  Transport& transport_;
  const char* operation_ = "";
  const char* subject_ = "";
  CallLog calls_;
  std::exception_ptr caught_;
  std::int64_t flags_[fields] = {};
  std::unique_ptr<Messages> reduction_;
};

/// Whether this thread has a call of Communicator::together() open.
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

/// Records for other ranks, or for this one, which do not know what to expect.
template <class Record>
class AllToAll {
  static_assert(std::is_trivially_copyable_v<Record>);

 public:
  explicit AllToAll(const Communicator& ranks) : ranks_(ranks), outgoing_(ranks.size()) {}

  void add(int rank, const Record& record) { outgoing_[rank].push_back(record); }

  /// Collective. The records for this rank, by sender and then in the order in which they were
  /// added.
  std::vector<Record> exchange(const char* operation) {
    if (!ranks_.is_distributed()) return std::move(outgoing_.front());
    Transport& transport = Transport::of(ranks_);
    std::vector<std::int64_t> counts;
    std::vector<Message> sends;
    for (int rank = 0; rank < transport.size; ++rank) {
      counts.push_back(outgoing_[rank].size());
      sends.push_back(message_of(rank, outgoing_[rank].data(), counts.back()));
    }
    agree(ranks_, operation, "the records that they send");
    counts = transport.all_to_all(counts);

    std::int64_t total = 0;
    for (const std::int64_t count : counts) total += count;
    std::vector<Record> received(total);
    std::vector<Message> receives;
    Record* next = received.data();
    for (int rank = 0; rank < transport.size; next += counts[rank++]) {
      receives.push_back(message_of(rank, next, counts[rank]));
    }
    agree(ranks_, operation, "the records that they expect");
    transport.start(sends, receives)->wait();
    return received;
  }

 private:
  static Message message_of(int peer, Record* records, std::int64_t count) {
    return {peer, reinterpret_cast<char*>(records), count * std::int64_t{sizeof(Record)}};
  }

  Communicator ranks_;
  std::vector<std::vector<Record>> outgoing_;
};

}  // namespace lacuna::detail
