#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/quantize.hpp"

namespace lacuna::detail {

/// Up to `length` adjacent channels of one array.
template <int length>
struct ChannelRun {
  int count;
  bool is_whole;  ///< and aligned

  template <class Value>
  LACUNA_INLINE void load(const Value* from, float (&to)[length]) const {
    Pack<Value, length> loaded = {};
    if (is_whole) {
      loaded = *reinterpret_cast<const Pack<Value, length>*>(from);
    } else {
      LACUNA_UNROLL
      for (int i = 0; i < length; ++i) {
        if (i < count) loaded.values[i] = from[i];
      }
    }
    LACUNA_UNROLL
    for (int i = 0; i < length; ++i) to[i] = static_cast<float>(loaded.values[i]);
  }

  /// Stores `value_at(i)` at `to[i]`.
  template <class Value, class Source>
  LACUNA_INLINE void store(Value* to, const Source& value_at) const {
    Pack<Value, length> values;
    LACUNA_UNROLL
    for (int i = 0; i < length; ++i) values.values[i] = value_at(i);
    if (is_whole) {
      *reinterpret_cast<Pack<Value, length>*>(to) = values;
      return;
    }
    LACUNA_UNROLL
    for (int i = 0; i < length; ++i) {
      if (i < count) to[i] = values.values[i];
    }
  }
};

/// Applies the problem's Rescale to the sums of one run, which starts at `channel` of the whole
/// output row.
template <int length>
LACUNA_INLINE void finish_integer_run(const ConvProblem& problem, std::int32_t row, int channel,
                                      const ChannelRun<length>& run, const std::int32_t* sums) {
  const Rescale& rescale = problem.rescale;
  const std::int64_t at = std::int64_t{row} * (problem.groups * problem.out_channels) + channel;
  if (rescale.scales == nullptr) {
    return run.store(static_cast<std::int32_t*>(problem.output) + at,
                     [&](int i) { return sums[i]; });
  }
  float values[length];
  float other[length];
  run.load(rescale.bias + channel, values);
  run.load(rescale.scales + channel, other);
  LACUNA_UNROLL
  for (int i = 0; i < length; ++i) values[i] += static_cast<float>(sums[i]) * other[i];
  if (problem.residual != nullptr) {
    if (rescale.residual == ScalarType::i8) {
      run.load(static_cast<const std::int8_t*>(problem.residual) + at, other);
    } else {
      run.load(static_cast<const half*>(problem.residual) + at, other);
    }
    LACUNA_UNROLL
    for (int i = 0; i < length; ++i) values[i] += other[i] * rescale.residual_scale;
  }
  apply_activation(problem.activation, values, length);
  if (rescale.output == ScalarType::i8) {
    run.store(static_cast<std::int8_t*>(problem.output) + at,
              [&](int i) { return round_to_int8(values[i] * rescale.output_factor); });
  } else {
    run.store(static_cast<half*>(problem.output) + at, [&](int i) { return half(values[i]); });
    if (problem.overflow == nullptr) return;
    bool overflows = false;
    LACUNA_UNROLL
    for (int i = 0; i < length; ++i) {
      if (i < run.count) overflows |= overflows_half(values[i]);
    }
    if (overflows) raise_flag(problem.overflow);
  }
}

/// finish_row() for any scalar type.
template <class T, int runs, int length>
LACUNA_INLINE void finish_sums(const ConvProblem& problem, std::int32_t row, int group,
                               int first_channel, int spacing, SumOf<T> (&sums)[runs * length]) {
  if constexpr (std::is_integral_v<T>) {
    LACUNA_UNROLL
    for (int r = 0; r < runs; ++r) {
      const int channel = first_channel + r * spacing;
      if (channel >= problem.out_channels) continue;
      finish_integer_run<length>(
          problem, row, group * problem.out_channels + channel,
          {problem.out_channels - channel, problem.out_channels % length == 0}, sums + r * length);
    }
  } else {
    finish_row<T, runs, length>(problem, row, group, first_channel, spacing, sums);
  }
}

}  // namespace lacuna::detail
