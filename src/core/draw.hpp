// Kokkos's generator pools give numbers that depend on the backend and on thread timing, so each
// random value is a hash of a seed and its own index.

#pragma once

#include <lacuna/core/inline.hpp>

#include <cstdint>

namespace lacuna::detail {

/// SplitMix64's output function.
LACUNA_INLINE std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

LACUNA_INLINE std::uint64_t draw(std::uint64_t seed, std::uint64_t index) {
  return mix(mix(seed) + (index + 1) * 0x9e3779b97f4a7c15U);
}

/// Uniform in [-1, 1).
LACUNA_INLINE double draw_signed(std::uint64_t seed, std::uint64_t index) {
  return static_cast<double>(draw(seed, index) >> 11) * 0x1p-52 - 1;
}

}  // namespace lacuna::detail
