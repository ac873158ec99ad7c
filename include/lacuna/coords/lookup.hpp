#pragma once

#include <lacuna/coords/coordinate.hpp>

#include <cstdint>

namespace lacuna {

/// What a lookup gives for a coordinate that is not there.
constexpr std::int32_t not_found = -1;

namespace detail {

/// An open-addressed index into an array of keys. A slot holds a key's row in its low bits and
/// part of the key's hash above them, so that most other keys are rejected without being read.
/// Some slots always stay empty, and probing ends only at a match or an empty slot.
struct HashIndex {
  static constexpr std::uint32_t empty = 0xffffffffU;
  /// Keys that are consecutive along the last axis take consecutive slots, in runs of this many,
  /// so that the taps of a kernel share cache lines.
  static constexpr std::uint32_t run = 8;
  /// Odd, so that probing visits every slot, and long enough to step over a run.
  static constexpr std::uint32_t step = run + 1;

  std::uint32_t* slots = nullptr;
  const Coordinate* keys = nullptr;
  std::uint32_t slot_mask = 0;
  std::uint32_t row_mask = 0;

  struct Probe {
    std::uint32_t slot;
    std::uint32_t tag;
  };

  [[nodiscard]] LACUNA_INLINE Probe first_probe(const Coordinate& key) const {
    const auto last = static_cast<std::uint32_t>(key.position[2]);
    std::uint32_t hash = scramble(static_cast<std::uint32_t>(key.batch) * 0x9e3779b1U +
                                  static_cast<std::uint32_t>(key.position[0]));
    hash = scramble(hash + static_cast<std::uint32_t>(key.position[1]));
    hash = scramble(scramble(hash + last / run));
    return {(hash + last % run) & slot_mask, (hash * 0x2c1b3c6dU + last * 0x9e3779b1U) & ~row_mask};
  }

  [[nodiscard]] LACUNA_INLINE bool holds(std::uint32_t entry, const Probe& probe,
                                         const Coordinate& key) const {
    if ((entry & ~row_mask) != probe.tag) return false;
    const Coordinate stored = keys[entry & row_mask];
    return stored == key;
  }

  [[nodiscard]] LACUNA_INLINE std::int32_t find(const Coordinate& key) const {
    for (Probe probe = first_probe(key);; probe.slot = (probe.slot + step) & slot_mask) {
      const std::uint32_t entry = slots[probe.slot];
      if (entry == empty) return not_found;
      if (holds(entry, probe, key)) return static_cast<std::int32_t>(entry & row_mask);
    }
  }

  static LACUNA_INLINE std::uint32_t scramble(std::uint32_t bits) {
    bits *= 0x85ebca6bU;
    return bits ^ (bits >> 15);
  }
};

}  // namespace detail

/// A light handle on a hash table, to capture by value in a kernel of your own. It owns nothing:
/// keep the table or coordinate set that it came from alive and unchanged until the kernel ends.
class CoordinateLookup {
 public:
  CoordinateLookup() = default;
  CoordinateLookup(const detail::HashIndex& index, const std::int32_t* values)
      : index_(index), values_(values) {}

  /// The key's value in a table, or its row in a coordinate set; otherwise `not_found`.
  [[nodiscard]] LACUNA_INLINE std::int32_t find(const Coordinate& key) const {
    if (index_.slots == nullptr) return not_found;
    const std::int32_t row = index_.find(key);
    return row == not_found || values_ == nullptr ? row : values_[row];
  }
  [[nodiscard]] LACUNA_INLINE std::int32_t find(std::int32_t batch, std::int32_t a0,
                                                std::int32_t a1, std::int32_t a2) const {
    return find(Coordinate{batch, {a0, a1, a2}});
  }

 private:
  detail::HashIndex index_;
  const std::int32_t* values_ = nullptr;
};

}  // namespace lacuna
