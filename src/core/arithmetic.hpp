#pragma once

#include <lacuna/core/inline.hpp>

#include <cstdint>

/// Arrays stay in a GPU's registers only if every loop over them is unrolled.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define LACUNA_UNROLL _Pragma("unroll")
#else
#define LACUNA_UNROLL
#endif

namespace lacuna::detail {

template <class T>
LACUNA_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
LACUNA_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

/// For a count that is not negative.
template <class T, class U>
LACUNA_INLINE constexpr T ceil_divide(T count, U divisor) {
  return static_cast<T>(count / divisor + (count % divisor != 0 ? 1 : 0));
}

template <class T, class U>
LACUNA_INLINE constexpr T round_up(T count, U multiple) {
  return static_cast<T>(ceil_divide(count, multiple) * multiple);
}

/// Rounds down for negative values too. The usual strides avoid a 64-bit division.
LACUNA_INLINE constexpr std::int64_t floor_divide(std::int64_t value, std::int32_t divisor) {
  if (divisor <= 2) return value >> (divisor - 1);
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

LACUNA_INLINE constexpr bool fits_int32(std::int64_t value) {
  return value == static_cast<std::int32_t>(value);
}

/// The position of the lowest set bit, of which there must be one.
LACUNA_INLINE int lowest_bit(std::uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

LACUNA_INLINE int count_bits(std::uint64_t bits) {
#if defined(__CUDA_ARCH__)
  return __popcll(bits);
#elif defined(__x86_64__) && !defined(__POPCNT__) && !defined(__HIP_DEVICE_COMPILE__)
  // The builtin would be a library call here.
  bits -= bits >> 1 & 0x5555555555555555U;
  bits = (bits & 0x3333333333333333U) + (bits >> 2 & 0x3333333333333333U);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56);
#else
  return __builtin_popcountll(bits);
#endif
}

LACUNA_INLINE bool is_aligned(const void* pointer, std::uintptr_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

/// `count` values that move as one load or store.
template <class T, int count>
struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Pack {
  T values[count];
};

}  // namespace lacuna::detail
