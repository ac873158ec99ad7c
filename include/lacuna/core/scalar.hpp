#pragma once

#include <lacuna/core/inline.hpp>

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace lacuna {
namespace detail {

template <class To, class From>
LACUNA_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#if defined(__CUDA_ARCH__)
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(&to, &from, sizeof(To));
#endif
  return to;
}

/// Narrows with rounding to odd, after which rounding to 16 bits gives the nearest value to the
/// original. Rounding to nearest twice would not.
LACUNA_INLINE float narrow_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const double error = value < 0 ? nearest - value : value - nearest;
  const auto bits = bit_cast<std::uint32_t>(nearest);
  if (error > 0) return bit_cast<float>(bits | 1U);
  if (error < 0) return bit_cast<float>((bits - 1U) | 1U);
  return nearest;
}

/// IEEE 754 binary16.
struct HalfFormat {
  static constexpr int mantissa_bits = 10;

  static LACUNA_INLINE std::uint16_t encode(float value) {
#if defined(__CUDA_ARCH__)
    std::uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const std::uint32_t sign = (bit_cast<std::uint32_t>(value) >> 16) & 0x8000U;
    const std::uint32_t size = bit_cast<std::uint32_t>(value) & 0x7fffffffU;
    std::uint32_t rest = 0;
    if (size >= 0x47800000U) {  // 65536 and more, or NaN
      rest = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (size < 0x38800000U) {  // adding 0.5 rounds to a multiple of 2^-24, a subnormal
      rest = bit_cast<std::uint32_t>(bit_cast<float>(size) + 0.5F) - 0x3f000000U;
    } else {
      rest = (size - 0x38000000U + 0xfffU + ((size >> 13) & 1U)) >> 13;
    }
    return static_cast<std::uint16_t>(sign | rest);
#endif
  }

  static LACUNA_INLINE float decode(std::uint16_t bits) {
#if defined(__CUDA_ARCH__)
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const std::uint32_t rest = bits & 0x7fffU;
    std::uint32_t size = (rest << 13) + (rest >= 0x7c00U ? 0x70000000U : 0x38000000U);
    if (rest < 0x400U) size = bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F);
    return bit_cast<float>(size | (bits & 0x8000U) << 16);
#endif
  }
};

/// The upper half of a binary32.
struct BrainFormat {
  static constexpr int mantissa_bits = 7;

  static LACUNA_INLINE std::uint16_t encode(float value) {
    const auto bits = bit_cast<std::uint32_t>(value);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    const std::uint32_t rounded = is_nan ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16) & 1U);
    return static_cast<std::uint16_t>(rounded >> 16);
  }

  static LACUNA_INLINE float decode(std::uint16_t bits) {
    return bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
  }
};

/// A 16-bit storage type. It converts to float for arithmetic, and rounds to nearest even.
template <class Format>
class Float16 {
 public:
  Float16() = default;
  LACUNA_INLINE Float16(float value) : bits_(Format::encode(value)) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic<Number>::value>>
  LACUNA_INLINE Float16(Number value) : Float16(narrow_to_odd(static_cast<double>(value))) {}
  template <class Other>
  LACUNA_INLINE explicit Float16(Float16<Other> value) : Float16(static_cast<float>(value)) {}

  LACUNA_INLINE operator float() const { return Format::decode(bits_); }

  LACUNA_INLINE Float16& operator+=(float other) {
    return *this = static_cast<float>(*this) + other;
  }
  LACUNA_INLINE Float16& operator-=(float other) {
    return *this = static_cast<float>(*this) - other;
  }
  LACUNA_INLINE Float16& operator*=(float other) {
    return *this = static_cast<float>(*this) * other;
  }
  LACUNA_INLINE Float16& operator/=(float other) {
    return *this = static_cast<float>(*this) / other;
  }

  [[nodiscard]] LACUNA_INLINE constexpr std::uint16_t bits() const { return bits_; }
  static LACUNA_INLINE constexpr Float16 from_bits(std::uint16_t bits) {
    Float16 value{};
    value.bits_ = bits;
    return value;
  }

 private:
  std::uint16_t bits_;
};

}  // namespace detail

/// Two bytes on every backend, with the bits of CUDA's and PyTorch's types. (Kokkos's own 16-bit
/// types are `float` on the host.) Both convert implicitly to and from `float`.
using half = detail::Float16<detail::HalfFormat>;
using bfloat16 = detail::Float16<detail::BrainFormat>;

namespace detail {
// Not std::conditional, whose expression GCC and Clang would spell differently in symbols.
template <class T>
struct AccumulatorOf {
  using type = float;
};
template <>
struct AccumulatorOf<double> {
  using type = double;
};
}  // namespace detail

/// The type in which sums of `T` are kept.
template <class T>
using Accumulator = typename detail::AccumulatorOf<T>::type;

namespace detail {
template <class T>
constexpr bool is_scalar = std::is_same_v<T, double> || std::is_same_v<T, float> ||
                           std::is_same_v<T, half> || std::is_same_v<T, bfloat16>;
}  // namespace detail

}  // namespace lacuna

/// Without this, generic code would find 0 for lowest() and max().
template <class Format>
class std::numeric_limits<lacuna::detail::Float16<Format>> : public std::numeric_limits<float> {
  using Value = lacuna::detail::Float16<Format>;
  static constexpr int mantissa = Format::mantissa_bits;
  static constexpr int bias = (1 << (14 - mantissa)) - 1;
  static constexpr int all_exponent = (2 * bias + 1) << mantissa;

 public:
  static constexpr bool is_iec559 = mantissa == 10;
  static constexpr int digits = mantissa + 1;
  static constexpr int digits10 = mantissa * 301 / 1000;
  static constexpr int max_digits10 = digits * 301 / 1000 + 2;
  static constexpr int min_exponent = 2 - bias;
  static constexpr int max_exponent = bias + 1;
  static constexpr int min_exponent10 = (1 - bias) * 301 / 1000;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;

  static LACUNA_INLINE constexpr Value min() { return Value::from_bits(1 << mantissa); }
  static LACUNA_INLINE constexpr Value max() { return Value::from_bits(all_exponent - 1); }
  static LACUNA_INLINE constexpr Value lowest() {
    return Value::from_bits(0x8000 | (all_exponent - 1));
  }
  static LACUNA_INLINE constexpr Value epsilon() {
    return Value::from_bits((bias - mantissa) << mantissa);
  }
  static LACUNA_INLINE constexpr Value round_error() {
    return Value::from_bits((bias - 1) << mantissa);
  }
  static LACUNA_INLINE constexpr Value infinity() { return Value::from_bits(all_exponent); }
  static LACUNA_INLINE constexpr Value quiet_NaN() { return Value::from_bits(0x7fff); }
  static LACUNA_INLINE constexpr Value signaling_NaN() {
    return Value::from_bits(all_exponent | 1);
  }
  static LACUNA_INLINE constexpr Value denorm_min() { return Value::from_bits(1); }
};
