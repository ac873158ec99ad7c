#include "distributed/departures.hpp"

#include "core/fail.hpp"

#include <mpi.h>
#include <unistd.h>

#include <chrono>
#include <list>
#include <optional>

namespace lacuna::detail {
namespace {

/// For calls of MPI that the program does not see coming, and so cannot serialise with its own.
bool may_call_unasked() {
  int level = MPI_THREAD_SINGLE;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  return level == MPI_THREAD_MULTIPLE || is_main != 0;
}

struct Watched {
  std::unique_ptr<Transport> transport;
  std::optional<Departure> dropped;

  /// Casts this rank's last vote as soon as it may. True once that is over.
  [[nodiscard]] bool leave(Departure how) const noexcept {
    Protocol& protocol = transport->protocol;
    try {
      // After another rank's departure there is nobody to tell.
      while (transport->size > 1 && !protocol.closed_by) {
        if (!protocol.vote) protocol.vote = Vote::cast_departure(*transport, dropped.value_or(how));
        if (!protocol.vote->poll()) return false;
        protocol.closed_by = protocol.vote->departed();
        protocol.has_strays = protocol.has_strays || protocol.vote->does_anyone_stay();
        protocol.vote = nullptr;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): MPI itself has failed
    }
    return true;
  }

  /// An earlier vote, on a failure, may still be open.
  [[nodiscard]] bool has_announced() const {
    return transport->protocol.vote->own_stance() == Vote::Stance::left;
  }
};

class Watchlist {
 public:
  /// Never destroyed: a static object may hold a communicator, or finalise MPI, as it ends.
  static Watchlist& instance() {
    static auto* const list = new Watchlist;
    return *list;
  }

  std::shared_ptr<Transport> add(std::unique_ptr<Transport> transport) {
    std::unique_lock<std::mutex> lock(mutex_);
    if (process_ == 0) hook_finalize();
    sweep();
    Watched& entry = entries_.emplace_back(Watched{std::move(transport), {}});
    lock.unlock();  // a shared_ptr that cannot allocate calls its deleter
    return {entry.transport.get(), [this, &entry](Transport*) { drop(entry); }};
  }

  void announce_late() {
    if (!has_late_departures_) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    sweep();
  }

  /// A launcher ends the job once this process is gone, and not every launcher says why. So the
  /// others get a moment to throw and report. They may be waiting elsewhere, hence the limit.
  void exit_without_finalize() noexcept {
    const std::unique_lock<std::mutex> lock(mutex_, std::try_to_lock);
    const bool is_forked = getpid() != process_;
    if (!lock || entries_.empty() || is_finalized_ || is_forked || !may_call_unasked()) return;
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (std::chrono::steady_clock::now() < end) {
      leave_all(Departure::exited);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

 private:
  /// MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while all of MPI still works.
  void hook_finalize() {
    const auto on_delete = [](MPI_Comm, int, void* list, void*) {
      static_cast<Watchlist*>(list)->finalize();
      return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    if (MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr) != MPI_SUCCESS ||
        MPI_Comm_set_attr(MPI_COMM_SELF, key, this) != MPI_SUCCESS) {
      fail<Error>("make_communicator", "MPI cannot set an attribute of MPI_COMM_SELF");
    }
    MPI_Comm_free_keyval(&key);
    process_ = getpid();
  }

  void drop(Watched& entry) noexcept {
    const std::lock_guard<std::mutex> lock(mutex_);
    entry.dropped = std::uncaught_exceptions() > 0 ? Departure::unwound : Departure::dropped;
    if (is_finalized_) return remove_dropped();
    has_late_departures_ = true;
    if (!may_call_unasked()) return;
    try {
      const MpiAccess access = access_mpi("Communicator");
      sweep();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a later sweep tries again
    }
  }

  /// Announces the dropped, and frees those that all ranks have left.
  void sweep() {
    has_late_departures_ = false;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const bool is_over = entry->dropped && entry->leave(Departure::dropped);
      if (is_over) entry->transport->release();
      if (!is_over && entry->dropped && !entry->has_announced()) has_late_departures_ = true;
      entry = is_over ? entries_.erase(entry) : std::next(entry);
    }
  }

  /// None is awaited before the next is announced, since the others may be waiting in any of them.
  bool leave_all(Departure how) noexcept {
    bool is_over = true;
    for (const Watched& entry : entries_) is_over = entry.leave(how) && is_over;
    return is_over;
  }

  void finalize() noexcept {
    const std::lock_guard<std::mutex> lock(mutex_);
    while (!leave_all(Departure::finalized)) {
    }
    for (const Watched& entry : entries_) {
      entry.transport->release();
      entry.transport->protocol.closed_by = {entry.transport->rank, Departure::finalized};
    }
    remove_dropped();
    is_finalized_ = true;
  }

  void remove_dropped() {
    entries_.remove_if([](const Watched& entry) { return entry.dropped.has_value(); });
  }

  std::mutex mutex_;
  std::list<Watched> entries_;
  std::atomic<bool> has_late_departures_{false};
  pid_t process_ = 0;  ///< the one that made the first communicator
  bool is_finalized_ = false;
};

/// Runs after the program's exit handlers and static destructors, which may yet finalise MPI.
[[gnu::destructor]] void at_end_of_process() { Watchlist::instance().exit_without_finalize(); }

}  // namespace

std::shared_ptr<Transport> watch_for_departure(std::unique_ptr<Transport> transport) {
  return Watchlist::instance().add(std::move(transport));
}

void announce_late_departures() { Watchlist::instance().announce_late(); }

}  // namespace lacuna::detail
