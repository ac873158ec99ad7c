#pragma once

#include "distributed/call_log.hpp"
#include "distributed/vote.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

/// How messages go at once, and errors still reach all ranks.
///
/// Each rank logs what it does. A message's tag is a hash of its sender's log, so only a rank that
/// has done the same receives it. A call that has communicated ends with an *agreement*: a Vote in
/// which all ranks compare their logs. A rank that has failed or left says so in its next vote.
/// Others may be waiting for a message from it by then, so whoever waits for long votes too, and
/// goes on waiting. Every rank therefore reaches the vote, and all throw.
namespace lacuna::detail {

class AllReduce;

/// Messages of different kinds never have the same tag.
enum class Channel { in_order, from_anyone, reduction };

/// Sends that an error has left without a receiver.
struct Strays {
  std::shared_ptr<Requests> requests;
  std::shared_ptr<const void> memory;
};

/// One rank's state in that protocol.
struct Protocol {
  /// How long a rank waits for a message before it votes. Only the cost depends on it.
  std::chrono::milliseconds patience{200};

  /// The thread that is within a collective call. Only it touches what follows.
  std::atomic<std::thread::id> user{std::thread::id()};
  int open_operations = 0;
  /// Whether the outermost call will end with an agreement.
  bool must_agree = false;
  /// What a vote has thrown. The ranks may be at different places in the program, so this is thrown
  /// again in place of any message until the outermost call ends, which brings them back in step.
  std::exception_ptr interruption;
  /// No vote follows the one that a rank has left by.
  std::optional<DepartedRank> closed_by;

  /// The error that the ranks threw from different calls. Each may then have skipped other work,
  /// and nothing shows whether they have met again, so they refuse to communicate until the user
  /// says so.
  std::optional<std::string> parted_by;

  CallLog calls;
  std::int64_t outermost_calls = 0;  ///< since the log was started
  /// One that this rank has cast, and whose outcome it has not seen.
  std::unique_ptr<Vote> vote;
  /// The entries that every rank's log had at the last vote.
  std::size_t common_calls = 0;
  std::array<unsigned, 3> uses_of_channel = {};
  /// Every wait moves these on.
  std::vector<AllReduce*> reductions;

  /// After an error, until the messages that nobody received have been cleared away.
  bool has_strays = false;
  std::vector<Strays> strays;
  std::shared_ptr<std::atomic<bool>> is_void = std::make_shared<std::atomic<bool>>(false);
  /// The last Neighborhood that the ranks found, for later sets that still fit it.
  std::shared_ptr<const void> neighborhood;
};

/// Logs the start of some messages, within a collective call, and returns their tag. Throws if the
/// ranks are known to be out of step. `subject` and `values` are as for compare().
int begin_messages(const Communicator& ranks, const char* operation, const char* subject,
                   std::initializer_list<std::int64_t> values, Channel channel);

/// Polls until `is_done`. Throws as agree() does if it turns out that this will never be.
void await(Transport& transport, const char* operation, const std::function<bool()>& is_done);

/// agree(), which also calls `meanwhile` as long as it waits.
void agree_while(Transport& transport, const char* operation, const char* subject,
                 std::initializer_list<std::int64_t> values,
                 const std::function<void()>& meanwhile);

/// Within the handler of an exception that ends an outermost call.
void report_failure(Transport& transport);

/// Within an outermost call: forgets what the ranks have done since they last agreed, and agrees.
void start_afresh(Transport& transport, const char* operation);

void void_stamps(Protocol& protocol);

}  // namespace lacuna::detail
