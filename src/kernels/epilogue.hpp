#pragma once

#include "kernels/conv_problem.hpp"
#include "kernels/overflow.hpp"

#include <cmath>

namespace lacuna::detail {

LACUNA_INLINE double sigmoid(double x) { return 1 / (1 + ::exp(-x)); }

LACUNA_INLINE float sigmoid(float x) {
#if defined(__CUDA_ARCH__)
  return __fdividef(1, 1 + ::expf(-x));  // to 2 ulp, and with no subroutine call in a hot kernel
#else
  return 1 / (1 + ::expf(-x));
#endif
}

/// For the kinds that is_fusable() accepts. NaN stays NaN.
template <class Sum>
LACUNA_INLINE void apply_activation(const Activation& activation, Sum* values, int count) {
  if (activation.kind == Activation::Kind::relu) {
    LACUNA_UNROLL
    for (int i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
  } else if (activation.kind == Activation::Kind::leaky_relu) {
    const auto slope = static_cast<Sum>(activation.slope);
    LACUNA_UNROLL
    for (int i = 0; i < count; ++i) values[i] *= values[i] < 0 ? slope : 1;
  } else if (activation.kind == Activation::Kind::sigmoid) {
    LACUNA_UNROLL
    for (int i = 0; i < count; ++i) values[i] = sigmoid(values[i]);
  }
}

/// Adds bias and residual to the sums of one row, activates, rounds and stores them. The sums are
/// `runs` runs of `length` adjacent channels, which start `spacing` apart from `first_channel` of
/// the group. Channels past the group's end are left out.
template <class T, int runs, int length>
LACUNA_INLINE void finish_row(const ConvProblem& problem, std::int32_t row, int group,
                              int first_channel, int spacing,
                              Accumulator<T> (&sums)[runs * length]) {
  using Sum = Accumulator<T>;
  using Run = Pack<T, length>;
  const int first = group * problem.out_channels + first_channel;
  const std::int64_t offset = std::int64_t{row} * (problem.groups * problem.out_channels) + first;
  const int remaining = problem.out_channels - first_channel;
  const bool in_runs = problem.has_aligned_output(sizeof(T)) && problem.out_channels % length == 0;

  const auto add = [&](const T* values) {
    if (in_runs) {
      Run loaded[runs] = {};
      LACUNA_UNROLL
      for (int r = 0; r < runs; ++r) {
        if (r * spacing < remaining)
          loaded[r] = *reinterpret_cast<const Run*>(values + r * spacing);
      }
      LACUNA_UNROLL
      for (int i = 0; i < runs * length; ++i) {
        sums[i] += static_cast<Sum>(loaded[i / length].values[i % length]);
      }
    } else {
      LACUNA_UNROLL
      for (int i = 0; i < runs * length; ++i) {
        const int channel = i / length * spacing + i % length;
        if (channel < remaining) sums[i] += static_cast<Sum>(values[channel]);
      }
    }
  };
  if (problem.bias != nullptr) add(static_cast<const T*>(problem.bias) + first);
  if (problem.residual != nullptr) add(static_cast<const T*>(problem.residual) + offset);
  apply_activation(problem.activation, sums, runs * length);
  if constexpr (std::is_same_v<T, half>) {
    if (problem.overflow != nullptr) {
      // The least channel that overflows. A test of each against the end would cost registers.
      int least = remaining;
      LACUNA_UNROLL
      for (int i = runs * length - 1; i >= 0; --i) {
        if (overflows_half(sums[i])) least = i / length * spacing + i % length;
      }
      if (least < remaining) raise_flag(problem.overflow);
    }
  }

  T* const output = static_cast<T*>(problem.output) + offset;
  LACUNA_UNROLL
  for (int r = 0; r < runs; ++r) {
    Run rounded;
    LACUNA_UNROLL
    for (int i = 0; i < length; ++i) rounded.values[i] = static_cast<T>(sums[r * length + i]);
    if (in_runs) {
      if (r * spacing < remaining) *reinterpret_cast<Run*>(output + r * spacing) = rounded;
    } else {
      LACUNA_UNROLL
      for (int i = 0; i < length; ++i) {
        if (r * spacing + i < remaining) output[r * spacing + i] = rounded.values[i];
      }
    }
  }
}

}  // namespace lacuna::detail
