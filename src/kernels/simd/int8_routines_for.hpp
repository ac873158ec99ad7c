#pragma once

#include "kernels/integer_epilogue.hpp"
#include "kernels/simd/routines_for.hpp"

namespace lacuna::detail {

template <class Value, int lanes>
struct VectorType {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Value type __attribute__((vector_size(lanes * sizeof(Value))));
};
template <class Value, int lanes>
using VectorOf = typename VectorType<Value, lanes>::type;

/// finish_integer_run() in the compiler's vector types, which it would not find by itself.
template <class Isa>
class Int8Finish {
 public:
  static void finish(const ConvProblem& problem, std::int32_t row, int first_channel, int channels,
                     const std::int32_t* sums, std::int32_t excess) {
    std::int32_t exact[most_channels];
    // Both terms may have wrapped round.
    for (int c = 0; c < channels; c += lanes) {
      store(exact + c, load<Unsigned>(sums + c) - static_cast<std::uint32_t>(excess));
    }
    const int whole = problem.rescale.scales != nullptr ? channels / lanes * lanes : 0;
    if (whole > 0) finish_vectors(problem, row, first_channel, whole, exact);
    for (int c = whole; c < channels; c += lanes) {
      finish_integer_run<lanes>(problem, row, first_channel + c, {channels - c, false}, exact + c);
    }
  }

 private:
  static constexpr int lanes = Isa::vector_bytes / 4;
  static constexpr int most_channels = Isa::most_vectors * lanes;
  using Floats = VectorOf<float, lanes>;
  using Words = VectorOf<std::int32_t, lanes>;
  using Unsigned = VectorOf<std::uint32_t, lanes>;
  using Shorts = VectorOf<std::int16_t, lanes>;
  using Bytes = VectorOf<std::int8_t, lanes>;

  template <class Vector>
  static LACUNA_INLINE Vector load(const void* from) {
    Vector vector;
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
  }
  template <class Vector>
  static LACUNA_INLINE void store(void* to, Vector vector) {
    __builtin_memcpy(to, &vector, sizeof vector);
  }

  /// As round_to_int8().
  static LACUNA_INLINE Bytes rounded(Floats values) {
    constexpr float limit = int8_steps;
    const Floats above = values < -limit ? -limit : values;
    const Floats clamped = above <= limit ? above : (above > limit ? limit : Floats{});
    const Floats shifted = clamped + 0x1.8p23F;
    return __builtin_convertvector(__builtin_convertvector(load<Words>(&shifted), Shorts), Bytes);
  }

  static LACUNA_INLINE void finish_vectors(const ConvProblem& problem, std::int32_t row, int first,
                                           int channels, const std::int32_t* sums) {
    using Halves = RoutinesFor<half, Isa>;
    const Rescale rescale = problem.rescale;  // a copy, which stores of bytes cannot alias
    const std::int64_t at = std::int64_t{row} * (problem.groups * problem.out_channels) + first;
    const void* const residual = problem.residual;
    float values[most_channels];
    if (residual != nullptr && rescale.residual != ScalarType::i8) {
      Halves::template widen_row<false>(static_cast<const half*>(residual) + at, channels, values);
    }
    for (int c = 0; c < channels; c += lanes) {
      Floats sum = load<Floats>(rescale.bias + first + c) +
                   __builtin_convertvector(load<Words>(sums + c), Floats) *
                       load<Floats>(rescale.scales + first + c);
      if (residual != nullptr && rescale.residual == ScalarType::i8) {
        const auto steps = __builtin_convertvector(
            load<Bytes>(static_cast<const char*>(residual) + at + c), Shorts);
        sum += __builtin_convertvector(__builtin_convertvector(steps, Words), Floats) *
               rescale.residual_scale;
      } else if (residual != nullptr) {
        sum += load<Floats>(values + c) * rescale.residual_scale;
      }
      store(values + c, sum);
    }
    if (rescale.output != ScalarType::i8) {
      half* const output = static_cast<half*>(problem.output) + at;
      Halves::finish(values, channels, nullptr, nullptr, problem.activation, output);
      return flag_non_finite(problem.overflow, output, channels);
    }
    apply_activation(problem.activation, values, channels);
    auto* const output = static_cast<std::int8_t*>(problem.output) + at;
    for (int c = 0; c < channels; c += lanes) {
      store(output + c, rounded(load<Floats>(values + c) * rescale.output_factor));
    }
  }
};

/// `Isa` is as for RoutinesFor, and also says whether it `shifts_weights`.
template <class Isa>
Int8Routines int8_routines_for() {
  return {RoutinesFor<std::int32_t, Isa>::word_table(), Isa::shifts_weights,
          Int8Finish<Isa>::finish};
}

}  // namespace lacuna::detail
