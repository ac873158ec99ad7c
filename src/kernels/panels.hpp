#pragma once

#include "kernels/conv_problem.hpp"

namespace lacuna::detail {

/// 2:4 weights just as the sparse tensor cores read them from shared memory, so that one bulk copy
/// brings a stage's worth.
///
/// A *panel* has 128 filters over 128 bytes of dense depth within one tap, and panels are stored
/// [tap][step of depth][128 filters]. Its filters form two blocks of 64 lines. First come the 64
/// lines, each with the 64 kept bytes of block 0 and then of block 1, in the 128-byte swizzle. Then
/// come the metadata words, [thread of the warpgroup][word]. Zeros fill up filters and depth.
struct Panels {
  static constexpr int filters = 128;
  static constexpr int depth_bytes = 128;
  static constexpr int value_bytes = filters * depth_bytes / 2;

  /// Half a byte for each quad.
  static LACUNA_INLINE constexpr int metadata_bytes(int scalar_bytes) {
    return filters * depth_bytes / scalar_bytes / 8;
  }
  static LACUNA_INLINE constexpr int bytes(int scalar_bytes) {
    return value_bytes + metadata_bytes(scalar_bytes);
  }
  static LACUNA_INLINE constexpr int steps(int in_channels, int scalar_bytes) {
    return ceil_divide(in_channels * scalar_bytes, +depth_bytes);
  }

  /// A thread holds the sums of lines l and l + 8 of both blocks. This order makes those four
  /// adjacent channels.
  static LACUNA_INLINE constexpr int filter_of(int block, int line) {
    return line / 16 * 32 + line % 8 * 4 + block * 2 + line / 8 % 2;
  }
};

}  // namespace lacuna::detail
