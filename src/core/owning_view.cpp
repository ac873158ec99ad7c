#include "core/owning_view.hpp"

#include <mutex>

namespace lacuna::detail {
namespace {

/// The reference count of a host View of no bytes, which holds a lease in any memory space. Kokkos
/// fences the device when it frees one, so they are reused until it finalizes.
class LeaseRecord final : public Kokkos::Impl::SharedAllocationRecord<Kokkos::HostSpace, void> {
  using HostRecord = Kokkos::Impl::SharedAllocationRecord<Kokkos::HostSpace, void>;

 public:
  static LeaseRecord* holding(Pool::Lease lease) {
    LeaseRecord* record = take_spare();
    if (record == nullptr) record = new LeaseRecord;
    record->lease_ = std::move(lease);
    return record;
  }

 private:
  struct Spares {
    Spares() {
      Kokkos::push_finalize_hook([] {
        while (const LeaseRecord* const record = take_spare()) delete record;
      });
    }
    std::mutex mutex;
    LeaseRecord* first = nullptr;
  };

  LeaseRecord() : HostRecord(Kokkos::HostSpace(), std::string("lacuna::pool"), 0, end_lease) {}

  // Never destroyed: a program may finalize Kokkos after static objects have gone.
  static Spares& spares() {
    static auto* const instance = new Spares;
    return *instance;
  }

  static LeaseRecord* take_spare() {
    Spares& all = spares();
    const std::lock_guard<std::mutex> lock(all.mutex);
    return all.first == nullptr ? nullptr : std::exchange(all.first, all.first->next_spare_);
  }

  static void end_lease(Kokkos::Impl::SharedAllocationRecord<void, void>* base) {
    auto* const record = static_cast<LeaseRecord*>(base);
    record->lease_.block.reset();
#if defined(KOKKOS_ENABLE_DEBUG)
    // Kokkos has taken it off its list of records, and will do so again after the next use.
    record->m_prev = record->m_next = record;
#endif
    Spares& all = spares();
    const std::lock_guard<std::mutex> lock(all.mutex);
    record->next_spare_ = std::exchange(all.first, record);
  }

  Pool::Lease lease_;
  LeaseRecord* next_spare_ = nullptr;
};

}  // namespace

Kokkos::Impl::SharedAllocationTracker count_references(Pool::Lease lease) {
  Kokkos::Impl::SharedAllocationTracker tracker;
  tracker.assign_allocated_record_to_uninitialized(LeaseRecord::holding(std::move(lease)));
  return tracker;
}

}  // namespace lacuna::detail
