// How an error on one rank becomes an error on all.

#include "core/draw.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"

#include <cstdio>
#include <exception>
#include <utility>

namespace lacuna {
namespace detail {
namespace {

/// An exception in a form that can be sent, and made without allocating.
struct Fault {
  enum class Kind { other, argument, file, memory, capacity };
  Kind kind = Kind::other;
  std::int64_t needed = 0;
  char text[4096] = {};

  void note(Kind found, const char* what) {
    kind = found;
    std::snprintf(text, sizeof text, "%s", what);
  }

  /// The exception being handled.
  static Fault current() {
    Fault fault;
    try {
      throw;
    } catch (const InvalidArgument& error) {
      fault.note(Kind::argument, error.what());
    } catch (const FileError& error) {
      fault.note(Kind::file, error.what());
    } catch (const OutOfMemory& error) {
      fault.note(Kind::memory, error.what());
    } catch (const CapacityExceeded& error) {
      fault.note(Kind::capacity, error.what());
      fault.needed = error.needed();
    } catch (const std::bad_alloc&) {
      fault.note(Kind::memory, "out of host memory");
    } catch (const std::exception& error) {
      fault.note(Kind::other, error.what());
    } catch (...) {
      fault.note(Kind::other, "an exception of unknown type");
    }
    return fault;
  }

  [[noreturn]] void raise(int rank) const {
    const std::string what = text + (" (on rank " + std::to_string(rank) + ")");
    if (kind == Kind::argument) throw InvalidArgument(what);
    if (kind == Kind::file) throw FileError(what);
    if (kind == Kind::memory) throw OutOfMemory(what);
    if (kind == Kind::capacity) throw CapacityExceeded(what, needed);
    throw Error(what);
  }
};

}  // namespace

Vote::Vote(const Communicator& ranks, const char* operation, const char* subject,
           std::initializer_list<std::int64_t> values)
    : transport_(Transport::of(ranks)),
      operation_(operation),
      subject_(subject),
      calls_(std::exchange(transport_.calls, {})) {
  std::uint64_t hash = 0;
  for (const char* text : {operation, subject}) {
    for (; *text != '\0'; ++text) hash = hash * 131 + *text;
  }
  for (const std::int64_t value : values) hash = draw(hash, value);
  ballot_[is_any_well] = 1;
  ballot_[signature] = static_cast<std::int64_t>(hash >> 1);
  ballot_[negated_signature] = -ballot_[signature];
  ballot_[history] = static_cast<std::int64_t>(calls_.digest() >> 1);
  ballot_[negated_history] = -ballot_[history];
  count_ = transport_.start_max(ballot_, fields);
}

Vote::Vote(Transport& transport) : transport_(transport) {
  transport.calls = {};
  ballot_[ranks_from_first_failed] = transport.size - transport.rank;
  count_ = transport_.start_max(ballot_, fields);
}

bool Vote::has_passed() const {
  return count_->poll() && ballot_[ranks_from_first_failed] == 0 &&
         ballot_[signature] == -ballot_[negated_signature] &&
         ballot_[history] == -ballot_[negated_history];
}

void Vote::finish() const {
  count_->wait();
  if (ballot_[ranks_from_first_failed] != 0) {
    const int failed = transport_.size - static_cast<int>(ballot_[ranks_from_first_failed]);
    Fault fault;
    transport_.broadcast(&fault, sizeof fault, failed);
    fault.raise(failed);
  }
  if (ballot_[signature] != -ballot_[negated_signature]) {
    fail(operation_, "the ranks differ in ", subject_,
         ", or are in different operations; expected the same calls on all");
  }
  if (!has_passed()) {
    fail(calls_.last_operation(),
         "the ranks differ in their operations, sets or settings; expected the same on all. Since "
         "they last agreed, rank ",
         transport_.rank, " ran ", calls_.describe());
  }
}

bool Vote::tell_others() const {
  count_->wait();
  if (ballot_[is_any_well] == 0) return false;
  Fault fault = Fault::current();
  transport_.broadcast(&fault, sizeof fault,
                       transport_.size - static_cast<int>(ballot_[ranks_from_first_failed]));
  return true;
}

void agree(const Communicator& ranks, const char* operation, const char* subject,
           std::initializer_list<std::int64_t> values) {
  if (!ranks.is_distributed()) return;
  ranks.together([&] { Vote(ranks, operation, subject, values).finish(); });
}

bool is_within_together(const Communicator& ranks) {
  return ranks.is_distributed() && Transport::of(ranks).is_within_together;
}

}  // namespace detail

void Communicator::run_together(void (*call)(const void*), const void* body) const {
  if (!is_distributed() || transport_->is_within_together) return call(body);
  const Communicator kept = *this;  // `body` may drop the set that holds this one
  detail::Transport& transport = *kept.transport_;
  transport.is_within_together = true;
  try {
    call(body);
    detail::agree(kept, "together", "where their work ends");
  } catch (...) {
    transport.is_within_together = false;
    // The others throw at their next agreement, unwind, and arrive here too.
    while (detail::Vote(transport).tell_others()) {
    }
    throw;
  }
  transport.is_within_together = false;
}

}  // namespace lacuna
