#pragma once

#include <lacuna/core/scalar.hpp>

#include <cmath>
#include <cstdint>

/// Float16 ends at 65504. A later ReLU or a clamp to int8 can make an infinity finite again, so an
/// overflow has to be noticed where it is stored.
namespace lacuna::detail {

/// Whether it rounds to an infinity, or is NaN.
LACUNA_INLINE bool overflows_half(float value) { return !(::fabsf(value) < 65520.0F); }

/// Many threads may raise one flag, and a GPU's may lie in pinned host memory.
LACUNA_INLINE void raise_flag(std::int32_t* flag) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  *static_cast<volatile std::int32_t*>(flag) = 1;
#else
  __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
#endif
}

/// Raises `flag`, unless it is null, for any of the values that is not finite.
LACUNA_INLINE void flag_non_finite(std::int32_t* flag, const half* values, int count) {
  if (flag == nullptr) return;
  // A full exponent carries into the sign's place.
  std::uint16_t carries = 0;
  for (int i = 0; i < count; ++i) carries |= (values[i].bits() & 0x7c00U) + 0x400U;
  if ((carries & 0x8000U) != 0) raise_flag(flag);
}

}  // namespace lacuna::detail
