// How an error on one rank becomes an error on all.

#include "core/draw.hpp"
#include "core/dry_run.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "distributed/fault.hpp"

#include <exception>
#include <utility>

namespace lacuna {
namespace detail {
namespace {

constexpr int departure_kinds = 4;

/// A rank as an agreement names it, so that the maximum is the lowest rank, and 0 is none.
std::int64_t own_mark(const Transport& transport) { return transport.size - transport.rank; }
int marked_rank(const Transport& transport, std::int64_t mark) {
  return transport.size - static_cast<int>(mark);
}

void check_open(const Transport& transport, const char* operation) {
  if (!transport.closed_by) return;
  const char* const causes[departure_kinds] = {
      "it dropped its last copy of the communicator",
      "an exception destroyed its last copy of the communicator", "it called MPI_Finalize",
      "it exited without MPI_Finalize"};
  fail<Error>(operation, "rank ", transport.closed_by->rank,
              " has left: ", causes[static_cast<int>(transport.closed_by->how)],
              "; expected the same calls on all ranks. To have one rank's exception thrown on all, "
              "run your code inside Communicator::together");
}

/// One thread's use of a communicator, for an outermost call of together().
class Use {
 public:
  explicit Use(Transport& transport) : transport_(transport), access_(transport.access()) {
    std::thread::id nobody;
    if (!transport.user.compare_exchange_strong(nobody, std::this_thread::get_id())) {
      fail("Communicator", "another thread is using this communicator; call from one thread at a ",
           "time, or give each thread its own from make_communicator");
    }
  }
  ~Use() {
    transport_.caught = nullptr;
    transport_.disagreement.clear();
    transport_.user = std::thread::id();
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;

 private:
  Transport& transport_;
  MpiAccess access_;
};

/// The caller may catch what an inner call throws. With that in the log, the next agreement fails
/// unless all ranks caught an error at the same place.
void note_inner_error(Transport& transport) {
  if (transport.caught == std::current_exception()) return;  // on its way out through more calls
  transport.caught = std::current_exception();
  transport.calls.add("catch", {}, {});
}

}  // namespace

Agreement::Agreement(const Communicator& ranks, const char* operation, const char* subject,
                     std::initializer_list<std::int64_t> values)
    : transport_(Transport::of(ranks)),
      operation_(operation),
      subject_(subject),
      calls_(std::exchange(transport_.calls, {})),
      caught_(std::exchange(transport_.caught, nullptr)) {
  check_open(transport_, operation);
  if (!transport_.disagreement.empty()) throw InvalidArgument(transport_.disagreement);
  std::uint64_t hash = 0;
  for (const char* text : {operation, subject}) {
    for (; *text != '\0'; ++text) hash = hash * 131 + *text;
  }
  for (const std::int64_t value : values) hash = draw(hash, value);
  flags_[is_any_well] = 1;
  if (caught_) flags_[first_to_catch] = own_mark(transport_);
  flags_[signature] = static_cast<std::int64_t>(hash >> 1);
  flags_[negated_signature] = -flags_[signature];
  flags_[history] = static_cast<std::int64_t>(calls_.digest() >> 1);
  flags_[negated_history] = -flags_[history];
  reduction_ = transport_.start_max(flags_, fields);
}

Agreement::Agreement(Transport& transport) : transport_(transport) {
  transport.calls = {};
  flags_[first_to_fail] = own_mark(transport);
  reduction_ = transport_.start_max(flags_, fields);
}

Agreement::Agreement(Transport& transport, Departure how) : transport_(transport) {
  flags_[first_to_leave] = own_mark(transport) * departure_kinds + static_cast<int>(how);
  reduction_ = transport_.start_max(flags_, fields);
}

bool Agreement::has_passed() const {
  return is_over() && flags_[first_to_fail] == 0 && flags_[first_to_leave] == 0 &&
         flags_[signature] == -flags_[negated_signature] &&
         flags_[history] == -flags_[negated_history];
}

void Agreement::wait() const {
  reduction_->wait();
  if (flags_[first_to_leave] == 0) return;
  transport_.closed_by = {marked_rank(transport_, flags_[first_to_leave] / departure_kinds),
                          static_cast<Departure>(flags_[first_to_leave] % departure_kinds)};
}

void Agreement::finish() const {
  wait();
  check_open(transport_, operation_);
  if (flags_[first_to_fail] != 0) {
    const int failed = marked_rank(transport_, flags_[first_to_fail]);
    Fault fault;
    transport_.broadcast(&fault, sizeof fault, failed);
    fault.raise(failed);
  }
  if (has_passed()) return;
  transport_.disagreement = describe_disagreement();
  throw InvalidArgument(transport_.disagreement);
}

std::string Agreement::describe_disagreement() const {
  if (flags_[first_to_catch] != 0 && flags_[history] != -flags_[negated_history]) {
    const int catcher = marked_rank(transport_, flags_[first_to_catch]);
    Fault fault = transport_.rank == catcher ? Fault::of(caught_) : Fault();
    transport_.broadcast(&fault, sizeof fault, catcher);
    return message("together", "the ranks are out of step after rank ", catcher,
                   " caught an error; catch it outside together, where all ranks get it. It was: ",
                   fault.text);
  }
  if (flags_[signature] != -flags_[negated_signature]) {
    return message(operation_, "the ranks differ in ", subject_,
                   ", or are in different operations; expected the same calls on all");
  }
  return message(calls_.last_operation(),
                 "the ranks differ in their operations, sets or settings; expected the same on "
                 "all. Since they last agreed, rank ",
                 transport_.rank, " ran ", calls_.describe());
}

bool Agreement::tell_others() const {
  wait();
  if (transport_.closed_by || flags_[is_any_well] == 0) return false;
  Fault fault = Fault::of(std::current_exception());
  transport_.broadcast(&fault, sizeof fault, marked_rank(transport_, flags_[first_to_fail]));
  return true;
}

void agree(const Communicator& ranks, const char* operation, const char* subject,
           std::initializer_list<std::int64_t> values) {
  if (!ranks.is_distributed()) return;
  ranks.together([&] { Agreement(ranks, operation, subject, values).finish(); });
}

bool is_within_together(const Communicator& ranks) {
  return ranks.is_distributed() && Transport::of(ranks).user == std::this_thread::get_id();
}

}  // namespace detail

void Communicator::run_together(void (*call)(const void*), const void* body) const {
  if (!is_distributed()) return call(body);
  detail::DryRun::forbid("makes a collective call of its own");
  detail::Transport& transport = *transport_;
  if (detail::is_within_together(*this)) {
    try {
      return call(body);
    } catch (...) {
      detail::note_inner_error(transport);
      throw;
    }
  }
  const Communicator kept = *this;  // `body` may drop the set that holds this one
  const detail::Use use(transport);
  try {
    call(body);
    detail::agree(kept, "together", "where their work ends");
  } catch (...) {
    // The others throw at their next agreement, unwind, and arrive here too.
    while (!transport.closed_by && detail::Agreement(transport).tell_others()) {
    }
    throw;
  }
}

}  // namespace lacuna
