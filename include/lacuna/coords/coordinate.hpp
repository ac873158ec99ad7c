#pragma once

#include <lacuna/core/inline.hpp>

#include <cstdint>

namespace lacuna {

/// One integer per spatial axis. A single number stands for all three.
class Index3 {
 public:
  LACUNA_INLINE constexpr Index3(std::int32_t all = 0) : values_{all, all, all} {}
  LACUNA_INLINE constexpr Index3(std::int32_t a0, std::int32_t a1, std::int32_t a2)
      : values_{a0, a1, a2} {}

  LACUNA_INLINE constexpr std::int32_t operator[](int axis) const { return values_[axis]; }
  LACUNA_INLINE constexpr std::int32_t& operator[](int axis) { return values_[axis]; }

  friend LACUNA_INLINE constexpr bool operator==(const Index3& a, const Index3& b) {
    return a[0] == b[0] && a[1] == b[1] && a[2] == b[2];
  }
  friend LACUNA_INLINE constexpr bool operator!=(const Index3& a, const Index3& b) {
    return !(a == b);
  }

 private:
  std::int32_t values_[3];
};

/// One integer per axis of a 4D grid. A single number stands for all four.
class Index4 {
 public:
  constexpr Index4(std::int32_t all = 0) : values_{all, all, all, all} {}
  constexpr Index4(std::int32_t a0, std::int32_t a1, std::int32_t a2, std::int32_t a3)
      : values_{a0, a1, a2, a3} {}
  constexpr explicit Index4(const Index3& first, std::int32_t a3)
      : values_{first[0], first[1], first[2], a3} {}

  constexpr std::int32_t operator[](int axis) const { return values_[axis]; }
  constexpr std::int32_t& operator[](int axis) { return values_[axis]; }
  [[nodiscard]] constexpr Index3 first_three() const {
    return {values_[0], values_[1], values_[2]};
  }

  friend constexpr bool operator==(const Index4& a, const Index4& b) {
    return a[0] == b[0] && a[1] == b[1] && a[2] == b[2] && a[3] == b[3];
  }
  friend constexpr bool operator!=(const Index4& a, const Index4& b) { return !(a == b); }

 private:
  std::int32_t values_[4];
};

/// One row of a 3D coordinate set: (batch, a0, a1, a2).
struct alignas(16) Coordinate {
  std::int32_t batch = 0;
  Index3 position;

  friend LACUNA_INLINE constexpr bool operator==(const Coordinate& a, const Coordinate& b) {
    return ((a.batch ^ b.batch) | (a.position[0] ^ b.position[0]) |
            (a.position[1] ^ b.position[1]) | (a.position[2] ^ b.position[2])) == 0;
  }
  friend LACUNA_INLINE constexpr bool operator!=(const Coordinate& a, const Coordinate& b) {
    return !(a == b);
  }
};

}  // namespace lacuna
