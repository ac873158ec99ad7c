#pragma once

#include <lacuna/coords/lookup.hpp>

#include "core/allocate.hpp"
#include "core/arithmetic.hpp"

#include <cstdint>

namespace lacuna::detail {

inline const Coordinate* as_rows(const std::int32_t* values) {
  return reinterpret_cast<const Coordinate*>(values);
}
inline Coordinate* as_rows(std::int32_t* values) { return reinterpret_cast<Coordinate*>(values); }

template <class Device>
struct OwnedIndex {
  Vector<std::uint32_t, Device> slots;
  HashIndex index;
};

/// Room for up to 2^30 keys. Fill the slots with ones before inserting. Most lookups of a
/// convolution miss, and a miss is short only in a sparse table. Others may ask for fewer slots.
template <class Device>
OwnedIndex<Device> allocate_index(const Exec<Device>& exec, const char* purpose,
                                  const Coordinate* keys, std::int64_t count,
                                  std::int64_t least_slots = 0) {
  std::int64_t slot_count = 16;
  while (slot_count < (least_slots > count ? least_slots : 3 * count)) slot_count *= 2;
  // No row has all its bits set, so no full slot looks empty.
  std::uint32_t row_mask = 1;
  while (row_mask < count) row_mask = 2 * row_mask + 1;

  const auto slots = allocate_vector<std::uint32_t, Device>(exec, purpose, slot_count);
  return {slots, {slots.data(), keys, static_cast<std::uint32_t>(slot_count - 1), row_mask}};
}

/// Inserts a row's key, which `key_of(row)` also gives. Of equal keys the lowest row stays,
/// whatever order threads arrive in. Gives the row that lost by this call, or `not_found`; every
/// loser is returned exactly once.
template <class KeyOf>
KOKKOS_INLINE_FUNCTION std::int32_t insert_row(const HashIndex& index, std::int32_t row,
                                               const Coordinate& key, const KeyOf& key_of) {
  HashIndex::Probe probe = index.first_probe(key);
  const std::uint32_t mine = probe.tag | static_cast<std::uint32_t>(row);
  for (;; probe.slot = (probe.slot + HashIndex::step) & index.slot_mask) {
    std::uint32_t* const slot = index.slots + probe.slot;
    const std::uint32_t entry = Kokkos::atomic_compare_exchange(slot, +HashIndex::empty, mine);
    if (entry == HashIndex::empty) return not_found;
    if ((entry & ~index.row_mask) == probe.tag && key_of(entry & index.row_mask) == key) {
      const std::uint32_t rival = entry < mine ? entry : Kokkos::atomic_fetch_min(slot, mine);
      return static_cast<std::int32_t>(larger(rival, mine) & index.row_mask);
    }
  }
}

/// The same for `keys[row]`.
KOKKOS_INLINE_FUNCTION std::int32_t insert_row(const HashIndex& index, std::int32_t row) {
  const auto key_of = [&](std::uint32_t other) { return index.keys[other]; };
  return insert_row(index, row, key_of(row), key_of);
}

}  // namespace lacuna::detail
