#include "distributed/protocol.hpp"

#include "core/fail.hpp"
#include "distributed/all_reduce.hpp"
#include "distributed/stamp.hpp"
#include "distributed/transport.hpp"

#include <limits>
#include <utility>

namespace lacuna::detail {
namespace {

using Clock = std::chrono::steady_clock;

void check_in_step(const Protocol& protocol, const char* operation) {
  if (protocol.interruption) std::rethrow_exception(protocol.interruption);
  if (protocol.parted_by && !protocol.closed_by) {
    fail<Error>(
        operation, "the ranks may be out of step, since they threw an error from different ",
        "calls. Run such calls inside Communicator::together, or call resynchronize() at a ",
        "place that all ranks reach in the same step. The error was: ", *protocol.parted_by);
  }
  if (!protocol.closed_by) return;
  const char* const causes[] = {"it dropped its last copy of the communicator",
                                "an exception destroyed its last copy of the communicator",
                                "it called MPI_Finalize", "it exited without MPI_Finalize"};
  fail<Error>(operation, "rank ", protocol.closed_by->rank,
              " has left: ", causes[static_cast<int>(protocol.closed_by->how)],
              "; expected the same calls on all ranks. To have one rank's exception thrown on all, "
              "run your code inside Communicator::together");
}

void complete(const std::unique_ptr<Requests>& requests) {
  while (!requests->poll()) {
  }
}

/// The entry that holds `caught`, which is the first catch from `first` on. By bisection, since
/// each question walks the log.
std::size_t place_of(const std::exception_ptr& caught, const CallLog& calls, std::size_t first) {
  for (std::size_t end = calls.size(); end - first > 1;) {
    const std::size_t middle = (first + end) / 2;
    (calls.first_caught_from(middle) == caught ? first : end) = middle;
  }
  return first;
}

/// All ranks come here, since none has failed. They find the first entry in which their logs
/// differ.
std::string explain_difference(Transport& transport, std::size_t common_calls) {
  const CallLog& calls = transport.protocol.calls;
  // The largest of a digest and of its complement tell whether all ranks have the same one.
  std::vector<std::int64_t> bounds;
  for (std::size_t count = 1; count <= common_calls; ++count) {
    const auto digest = static_cast<std::int64_t>(calls.digest_of_first(count));
    bounds.insert(bounds.end(), {digest, ~digest});
  }
  complete(transport.start_max(bounds.data(), static_cast<int>(bounds.size())));
  std::size_t first = 0;
  while (first + 1 < common_calls && bounds[2 * first] == ~bounds[2 * first + 1]) ++first;

  const std::exception_ptr caught = calls.first_caught_from(first);
  // Distant ranks run on, and may catch errors of their own. The cause is the earliest catch.
  const auto place = static_cast<std::int64_t>(caught ? place_of(caught, calls, first) : first);
  std::int64_t earliest = caught ? -place : std::numeric_limits<std::int64_t>::min();
  complete(transport.start_max(&earliest, 1));
  Fault fault = earliest == -place && caught ? Fault::of(caught, transport.rank) : Fault();
  complete(transport.start_first_fault(fault));
  if (fault.rank == Fault::nobody) return calls.describe_difference(first, transport.rank);
  return message(
      "together", "the ranks are out of step after rank ", fault.rank,
      " caught an error; catch it outside together, where all ranks get it. It was: ", fault.text);
}

/// Acts on the vote, which is over. True if it was an agreement that passed.
bool settle_vote(Transport& transport, const char* operation) {
  Protocol& protocol = transport.protocol;
  const std::unique_ptr<Vote> vote = std::move(protocol.vote);
  if (const auto departed = vote->departed()) {
    protocol.closed_by = departed;
    protocol.has_strays = true;
    check_in_step(protocol, operation);
  }
  if (vote->fault().rank != Fault::nobody && !vote->are_all_in_one_call()) {
    protocol.parted_by = vote->fault().text;
  }
  if (vote->own_stance() == Vote::Stance::failed) return false;  // this rank has thrown already
  try {
    if (vote->fault().rank != Fault::nobody) vote->fault().raise();
    if (vote->logs_differ()) {
      throw InvalidArgument(explain_difference(transport, vote->common_calls()));
    }
  } catch (...) {
    protocol.interruption = std::current_exception();
    throw;
  }
  protocol.common_calls = vote->common_calls();
  return !vote->is_anyone_waiting();
}

void advance_reductions(const Protocol& protocol) {
  for (AllReduce* const reduction : protocol.reductions) reduction->poll();
}

/// All ranks have just agreed, so nothing is being sent.
void clear_strays(Transport& transport) {
  std::vector<char> discarded;
  do {
    while (const auto arrival = transport.probe(Transport::any, Transport::any)) {
      discarded.resize(arrival->bytes);
      transport.receive(*arrival, discarded.data());
    }
  } while (transport.sum(transport.unmatched) != 0);
  transport.protocol.strays.clear();
  transport.protocol.uses_of_channel = {};
  transport.protocol.has_strays = false;
}

void restart_log(Protocol& protocol) {
  protocol.calls.restart();
  protocol.outermost_calls = 0;
  protocol.common_calls = 0;
}

/// Without `is_sure`, the others may not be coming soon: their call need not communicate at all.
bool wait_for_vote(Protocol& protocol, bool is_sure) {
  const auto deadline = Clock::now() + 10 * protocol.patience;
  while (!protocol.vote->poll()) {
    if (!is_sure && Clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

Stamp::Stamp(const Communicator& ranks) {
  if (ranks.is_distributed()) is_void_ = Transport::of(ranks).protocol.is_void;
}

void void_stamps(Protocol& protocol) {
  *protocol.is_void = true;
  protocol.is_void = std::make_shared<std::atomic<bool>>(false);
  protocol.neighborhood = nullptr;
}

int begin_messages(const Communicator& ranks, const char* operation, const char* subject,
                   std::initializer_list<std::int64_t> values, Channel channel) {
  Transport& transport = Transport::of(ranks);
  Protocol& protocol = transport.protocol;
  protocol.must_agree = true;
  check_in_step(protocol, operation);
  if (protocol.has_strays || protocol.calls.is_full()) {
    agree_while(transport, operation, "their operations", {}, {});
  }
  protocol.calls.add(operation, subject, values);
  // The low bits keep apart the messages of a correct program, whatever the hash.
  const auto kind = static_cast<unsigned>(channel);
  const unsigned low = kind << 6 | protocol.uses_of_channel[kind]++ % 64;
  return static_cast<int>(protocol.calls.digest() % (transport.most_tag / 256 + 1) * 256 + low);
}

void await(Transport& transport, const char* operation, const std::function<bool()>& is_done) {
  Protocol& protocol = transport.protocol;
  check_in_step(protocol, operation);
  const auto start = Clock::now();
  for (auto deadline = start + protocol.patience; !is_done();) {
    advance_reductions(protocol);
    if (!protocol.vote) {
      if (Clock::now() > deadline) protocol.vote = Vote::cast(transport, Vote::Stance::waiting);
    } else if (protocol.vote->poll()) {
      settle_vote(transport, operation);
      deadline = Clock::now() + protocol.patience;
    }
  }
  transport.time_waited += Clock::now() - start;
}

void agree_while(Transport& transport, const char* operation, const char* subject,
                 std::initializer_list<std::int64_t> values,
                 const std::function<void()>& meanwhile) {
  Protocol& protocol = transport.protocol;
  protocol.must_agree = true;
  check_in_step(protocol, operation);
  protocol.calls.add(operation, subject, values);
  const auto start = Clock::now();
  do {
    check_in_step(protocol, operation);
    if (!protocol.vote) protocol.vote = Vote::cast(transport, Vote::Stance::arrived);
    while (!protocol.vote->poll()) {
      advance_reductions(protocol);
      if (meanwhile) meanwhile();
    }
  } while (!settle_vote(transport, operation));
  transport.time_waited += Clock::now() - start;
  restart_log(protocol);
  if (protocol.is_void.use_count() > 1)
    protocol.is_void = std::make_shared<std::atomic<bool>>(false);
  if (protocol.has_strays) clear_strays(transport);
}

void start_afresh(Transport& transport, const char* operation) {
  Protocol& protocol = transport.protocol;
  protocol.must_agree = true;
  if (protocol.vote && wait_for_vote(protocol, true)) settle_vote(transport, operation);
  if (protocol.parted_by) {
    protocol.parted_by.reset();
    void_stamps(protocol);
    restart_log(protocol);
  }
  agree_while(transport, operation, "where they resume", {}, {});
}

void report_failure(Transport& transport) {
  Protocol& protocol = transport.protocol;
  const auto settle_quietly = [&transport] {
    try {
      settle_vote(transport, "");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): this rank keeps its own error
    }
  };
  void_stamps(protocol);
  protocol.has_strays = true;
  if (protocol.vote) {
    if (!wait_for_vote(protocol, protocol.must_agree)) {
      return protocol.calls.note_caught(std::current_exception());
    }
    settle_quietly();
  }
  const bool do_others_know = protocol.interruption || protocol.closed_by || protocol.parted_by;
  if (!do_others_know) protocol.vote = Vote::cast_failure(transport, std::current_exception());
  if (protocol.vote || protocol.interruption) restart_log(protocol);  // as often as the others
  if (protocol.vote && wait_for_vote(protocol, protocol.must_agree)) settle_quietly();
}

}  // namespace lacuna::detail
