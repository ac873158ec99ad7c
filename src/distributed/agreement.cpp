// How an error on one rank becomes an error on all.

#include "core/draw.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"

#include <cstdio>
#include <exception>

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

struct Verdict {
  int first_failed;  ///< the number of ranks if none has
  bool is_any_well;
  bool is_one_signature;
};

Verdict vote(Transport& transport, bool has_failed, std::int64_t signature) {
  std::int64_t ballot[] = {has_failed ? transport.size - transport.rank : 0, has_failed ? 0 : 1,
                           signature, -signature};
  transport.reduce(ballot, 4, Number::int64, Combine::max);
  return {transport.size - static_cast<int>(ballot[0]), ballot[1] != 0, ballot[2] == -ballot[3]};
}

/// The failed rank's side of agree(). The others throw there, unwind, and arrive here too.
void report_current_exception(Transport& transport) {
  for (Verdict verdict = vote(transport, true, 0); verdict.is_any_well;
       verdict = vote(transport, true, 0)) {
    Fault fault = Fault::current();
    transport.broadcast(&fault, sizeof fault, verdict.first_failed);
  }
}

}  // namespace

void agree(const Communicator& ranks, const char* operation, const char* subject,
           std::initializer_list<std::int64_t> values) {
  if (!ranks.is_distributed()) return;
  if (!is_within_together(ranks))
    return ranks.together([&] { agree(ranks, operation, subject, values); });
  std::uint64_t signature = 0;
  for (const char* text : {operation, subject}) {
    for (; *text != '\0'; ++text) signature = signature * 131 + *text;
  }
  for (const std::int64_t value : values) signature = draw(signature, value);

  Transport& transport = Transport::of(ranks);
  const Verdict verdict = vote(transport, false, static_cast<std::int64_t>(signature >> 1));
  if (verdict.first_failed < transport.size) {
    Fault fault;
    transport.broadcast(&fault, sizeof fault, verdict.first_failed);
    fault.raise(verdict.first_failed);
  }
  if (!verdict.is_one_signature) {
    fail(operation, "the ranks differ in ", subject,
         ", or are in different operations; expected the same calls on all");
  }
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
    detail::report_current_exception(transport);
    throw;
  }
  transport.is_within_together = false;
}

}  // namespace lacuna
