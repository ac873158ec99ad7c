// AMD's v_mfma_f32_16x16x16, and a twin in plain C++ with which a CPU tests the kernels.
//
// The 64 lanes of a wavefront compute D += A * B together, on matrices of 16 by 16. With `side` =
// lane % 16 and `deep` = lane / 16 * 4, a lane's four values are
//
//     A[side][deep + i],    B[deep + i][side],    D[deep + i][side].

#pragma once

#include <lacuna/core/scalar.hpp>

#include "core/arithmetic.hpp"

namespace lacuna::detail::mfma {

constexpr int wave_lanes = 64;
constexpr int side = 16;

/// A thread is a lane on a GPU, and on a CPU plays all of them.
#if defined(__HIP_DEVICE_COMPILE__)
constexpr int own_lanes = 1;
#else
constexpr int own_lanes = wave_lanes;
#endif

/// Four values in each of a thread's lanes.
template <class T>
struct Fragment {
  Pack<T, 4> lanes[own_lanes];
};

template <class T>
LACUNA_INLINE void multiply([[maybe_unused]] Fragment<float>& sums,
                            [[maybe_unused]] const Fragment<T>& a,
                            [[maybe_unused]] const Fragment<T>& b) {
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
  using Floats = float __attribute__((ext_vector_type(4)));
  Floats d = bit_cast<Floats>(sums);
  if constexpr (std::is_same_v<T, half>) {
    using Halves = _Float16 __attribute__((ext_vector_type(4)));
    d = __builtin_amdgcn_mfma_f32_16x16x16f16(bit_cast<Halves>(a), bit_cast<Halves>(b), d, 0, 0, 0);
  } else {
    using Bits = short __attribute__((ext_vector_type(4)));
    d = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(bit_cast<Bits>(a), bit_cast<Bits>(b), d, 0, 0, 0);
  }
  sums = bit_cast<Fragment<float>>(d);
#elif !defined(__HIP_DEVICE_COMPILE__) && !defined(__CUDA_ARCH__)
  float left[side][side];
  float right[side][side];
  for (int i = 0; i < 4 * wave_lanes; ++i) {
    const int lane = i / 4;
    const int k = lane / side * 4 + i % 4;
    left[lane % side][k] = a.lanes[lane].values[i % 4];
    right[k][lane % side] = b.lanes[lane].values[i % 4];
  }
  for (int row = 0; row < side; ++row) {
    float products[side] = {};
    for (int k = 0; k < side; ++k) {
      for (int column = 0; column < side; ++column)
        products[column] += left[row][k] * right[k][column];
    }
    for (int column = 0; column < side; ++column)
      sums.lanes[row / 4 * side + column].values[row % 4] += products[column];
  }
#endif
}

}  // namespace lacuna::detail::mfma
