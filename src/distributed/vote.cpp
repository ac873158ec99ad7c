#include "distributed/vote.hpp"

#include "distributed/transport.hpp"

namespace lacuna::detail {
namespace {

constexpr int departure_kinds = 4;

}  // namespace

Vote::Vote(Transport& transport, Stance stance) : transport_(transport), stance_(stance) {
  const Protocol& protocol = transport.protocol;
  flags_[has_news] = stance == Stance::failed || stance == Stance::left ? 1 : 0;
  flags_[stays] = stance != Stance::left ? 1 : 0;
  flags_[waits] = stance == Stance::waiting ? 1 : 0;
  flags_[call] = protocol.outermost_calls;
  flags_[inverted_call] = ~flags_[call];
  flags_[inverted_length] = ~static_cast<std::int64_t>(protocol.calls.size());
  flags_[whole_log] = static_cast<std::int64_t>(protocol.calls.digest());
  flags_[inverted_whole_log] = ~flags_[whole_log];
  flags_[common_log] =
      static_cast<std::int64_t>(protocol.calls.digest_of_first(protocol.common_calls));
  flags_[inverted_common_log] = ~flags_[common_log];
}

Vote::~Vote() = default;

std::unique_ptr<Vote> Vote::cast(Transport& transport, Stance stance) {
  auto vote = std::make_unique<Vote>(transport, stance);
  vote->start();
  return vote;
}

std::unique_ptr<Vote> Vote::cast_failure(Transport& transport, const std::exception_ptr& error) {
  auto vote = std::make_unique<Vote>(transport, Stance::failed);
  vote->fault_ = Fault::of(error, transport.rank);
  vote->start();
  return vote;
}

std::unique_ptr<Vote> Vote::cast_departure(Transport& transport, Departure how) {
  auto vote = std::make_unique<Vote>(transport, Stance::left);
  // The maximum is then that of the lowest rank, and 0 is none.
  vote->flags_[first_to_leave] =
      std::int64_t{transport.size - transport.rank} * departure_kinds + static_cast<int>(how);
  vote->start();
  return vote;
}

// A rank with news starts the second reduction at once, so that the others need nothing more of it.
void Vote::start() {
  const bool has_own_news = flags_[has_news] != 0;
  flags_under_way_ = transport_.start_max(flags_, fields);
  if (has_own_news) fault_under_way_ = transport_.start_first_fault(fault_);
}

bool Vote::poll() {
  if (!flags_under_way_->poll()) return false;
  if (flags_[has_news] == 0) return true;
  if (!fault_under_way_) fault_under_way_ = transport_.start_first_fault(fault_);
  return fault_under_way_->poll();
}

std::optional<DepartedRank> Vote::departed() const {
  const std::int64_t mark = flags_[first_to_leave];
  if (mark == 0) return std::nullopt;
  return DepartedRank{transport_.size - static_cast<int>(mark / departure_kinds),
                      static_cast<Departure>(mark % departure_kinds)};
}

bool Vote::logs_differ() const {
  return is_anyone_waiting() ? flags_[common_log] != ~flags_[inverted_common_log]
                             : flags_[whole_log] != ~flags_[inverted_whole_log];
}

}  // namespace lacuna::detail
