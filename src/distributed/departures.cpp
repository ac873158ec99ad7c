#include "distributed/departures.hpp"

#include "core/fail.hpp"
#include "distributed/collectives.hpp"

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
  std::unique_ptr<Agreement> last_agreement;

  /// After another rank's departure there is nobody to tell.
  void announce(Departure how) {
    if (transport->size > 1 && !transport->closed_by && !last_agreement)
      last_agreement = std::make_unique<Agreement>(*transport, how);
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
    Watched& entry = entries_.emplace_back(Watched{std::move(transport), {}, {}});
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
    announce_all(Departure::exited);
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (std::chrono::steady_clock::now() < end) {
      for (const Watched& entry : entries_) {
        if (entry.last_agreement) static_cast<void>(entry.last_agreement->is_over());
      }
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
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      if (entry->dropped) entry->announce(*entry->dropped);
      const bool is_over =
          entry->dropped && (!entry->last_agreement || entry->last_agreement->is_over());
      if (is_over) entry->transport->release();
      entry = is_over ? entries_.erase(entry) : std::next(entry);
    }
    has_late_departures_ = false;
  }

  void announce_all(Departure how) noexcept {
    for (Watched& entry : entries_) {
      try {
        entry.announce(entry.dropped.value_or(how));
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): MPI itself has failed
      }
    }
  }

  void finalize() noexcept {
    const std::lock_guard<std::mutex> lock(mutex_);
    // All are announced before any is awaited, since the others may be waiting in any of them.
    announce_all(Departure::finalized);
    for (Watched& entry : entries_) {
      entry.last_agreement.reset();
      entry.transport->release();
      entry.transport->closed_by = {entry.transport->rank, Departure::finalized};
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
