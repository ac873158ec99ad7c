#pragma once

#include <lacuna/core/inline.hpp>

#include <cstdint>
#include <cstring>

namespace lacuna::detail {

/// int8 values are symmetric: a dynamic range r has the step r / 127.
constexpr int int8_steps = 127;
/// A sum of this many products of int8 values still fits in int32.
constexpr std::int64_t most_int8_terms = 0x7fffffff / (int8_steps * int8_steps);

/// To nearest even, and clamped. NaN becomes 0.
LACUNA_INLINE std::int8_t round_to_int8(float value) {
  constexpr float limit = int8_steps;
  const float clamped = value > -limit ? (value < limit ? value : limit) : (value < 0 ? -limit : 0);
  // Near this number floats are whole, so the sum is rounded, and its low byte is the result.
  const float shifted = clamped + 0x1.8p23F;
  std::int32_t bits = 0;
  memcpy(&bits, &shifted, sizeof bits);
  return static_cast<std::int8_t>(bits);
}

}  // namespace lacuna::detail
