#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include <cstdint>
#include <memory>

namespace lacuna::detail {

/// What the kernels that build a set found. It stays on the device until somebody waits.
struct SetStatus {
  enum Fault { bad_batch, outside_domain, repeated, overflow, fault_kinds };
  /// Filling a status with this byte clears its faults.
  static constexpr std::uint8_t no_row_byte = 0x7f;
  static constexpr std::int32_t no_row = no_row_byte * 0x01010101;

  std::int32_t rows = 0;    ///< active; comes first, for CoordinateSet::active_rows()
  std::int32_t needed = 0;  ///< differs from `rows` if the capacity was too small
  std::int32_t inherits_fault = 0;
  /// The lowest row with each fault, so that the message does not depend on thread timing.
  std::int32_t first_row[fault_kinds] = {no_row, no_row, no_row, no_row};

  KOKKOS_INLINE_FUNCTION void set_rows(std::int32_t wanted, std::int32_t capacity) {
    needed = wanted;
    rows = wanted < 0 ? 0 : (wanted > capacity ? capacity : wanted);
  }

  KOKKOS_INLINE_FUNCTION void report(Fault fault, std::int32_t row) {
    Kokkos::atomic_fetch_min(&first_row[fault], row);
  }

  [[nodiscard]] KOKKOS_INLINE_FUNCTION bool has_fault() const {
    bool any = needed != rows || inherits_fault != 0;
    for (const std::int32_t row : first_row) any = any || row != no_row;
    return any;
  }
};

constexpr std::int64_t status_words = sizeof(SetStatus) / sizeof(std::int32_t);

template <class Device>
SetStatus* as_status(const Vector<std::int32_t, Device>& words) {
  return reinterpret_cast<SetStatus*>(words.data());
}

/// A status that the host has not read, with all that is needed to explain a fault in it.
template <class Device>
struct PendingCheck {
  const char* operation;
  Vector<std::int32_t, Device> status;
  CoordinateView<Device> suspects;  ///< the rows that `first_row` counts
  SetOptions options;
  std::shared_ptr<const PendingCheck> parent;
};

/// Waits for `exec`, and returns the active rows or throws the earliest fault.
template <class Device>
std::int32_t resolve(const Exec<Device>& exec, const PendingCheck<Device>& check);

}  // namespace lacuna::detail
