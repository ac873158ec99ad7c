#pragma once

#include <lacuna/core/scalar.hpp>
#include <lacuna/kernels/activation.hpp>

#include "coords/neighbors.hpp"
#include "coords/row_table.hpp"

#include <cstdint>
#include <type_traits>
#include <vector>

namespace lacuna::detail {

/// int8 is for inference only.
enum class ScalarType { f64, f32, f16, bf16, i8 };

template <class T>
using SumOf = std::conditional_t<std::is_integral_v<T>, std::int32_t, Accumulator<T>>;

template <class T>
constexpr ScalarType scalar_type_of = std::is_same_v<T, double>  ? ScalarType::f64
                                      : std::is_same_v<T, float> ? ScalarType::f32
                                      : std::is_same_v<T, half>  ? ScalarType::f16
                                      : std::is_integral_v<T>    ? ScalarType::i8
                                                                 : ScalarType::bf16;

/// Calls `visit` with a value of the floating-point type that `scalar` names.
template <class Visitor>
auto with_scalar(ScalarType scalar, const Visitor& visit) {
  if (scalar == ScalarType::f64) return visit(double{});
  if (scalar == ScalarType::f32) return visit(float{});
  if (scalar == ScalarType::f16) return visit(half{});
  return visit(bfloat16{});
}

LACUNA_INLINE constexpr int size_of(ScalarType scalar) {
  if (scalar == ScalarType::i8) return 1;
  return scalar == ScalarType::f64 ? 8 : (scalar == ScalarType::f32 ? 4 : 2);
}

/// The others would cost every kernel registers and code.
constexpr bool is_fusable(const Activation& activation) {
  return activation.kind <= Activation::Kind::sigmoid;
}

/// GPU kernels move features and weights in chunks of this many bytes.
constexpr int chunk_bytes = 16;

/// What becomes of the exact sums of an int8 convolution:
/// `activation(sum * scale + bias + residual * residual_scale)`, in float. All arrays start on a
/// chunk. Without scales, the output is the int32 sums themselves.
struct Rescale {
  const float* scales = nullptr;          ///< [group][out channel]
  const float* bias = nullptr;            ///< the same, and never null beside scales
  ScalarType residual = ScalarType::f16;  ///< or i8
  float residual_scale = 1;
  ScalarType output = ScalarType::f16;  ///< or i8, after multiplying by `output_factor`
  float output_factor = 1;
};

/// One convolution as every kernel sees it: checked, and free of Kokkos types.
struct ConvProblem {
  ScalarType scalar = ScalarType::f32;
  std::int32_t groups = 1;
  std::int32_t in_channels = 0;   ///< per group
  std::int32_t out_channels = 0;  ///< per group

  const void* input = nullptr;     ///< [row][group][in channel]
  const void* weights = nullptr;   ///< [group][out channel][tap][in channel], or Panels
  const void* bias = nullptr;      ///< [group][out channel], or null
  const void* residual = nullptr;  ///< like the output, or null
  void* output = nullptr;          ///< [row][group][out channel]

  Activation activation;
  Rescale rescale;  ///< for int8, in place of `bias`
  RowCount input_rows;
  Neighbors neighbors;
  RowTable row_table;  ///< the same again, if the kernel gains by it
  /// If not null, it becomes 1 when a half that is not finite is written to the output.
  std::int32_t* overflow = nullptr;

  [[nodiscard]] int output_value_bytes() const {
    if (scalar != ScalarType::i8) return size_of(scalar);
    return rescale.scales != nullptr ? size_of(rescale.output) : 4;
  }
  [[nodiscard]] int residual_value_bytes() const {
    return size_of(scalar == ScalarType::i8 ? rescale.residual : scalar);
  }

  /// Whether each group's part of the output, residual and bias is made of whole, aligned chunks.
  [[nodiscard]] LACUNA_INLINE bool has_aligned_output(int scalar_bytes) const {
    return out_channels * scalar_bytes % chunk_bytes == 0 && is_aligned(output, chunk_bytes) &&
           is_aligned(residual, chunk_bytes) && is_aligned(bias, chunk_bytes);
  }
};

/// The block of the output that one team owns.
struct Tile {
  int rows = 0;
  int channels = 0;
  /// A team works through many such tiles, and needs a stored table.
  bool is_persistent = false;
  bool has_packed_weights = false;
};

}  // namespace lacuna::detail
