// finish_sums() for all that a thread holds at once. That function decides anew for each row what
// to do, and unrolled over many rows it waits for instructions far longer than it computes. Here
// each decision is made once, around a straight run of code. The bits are the same.

#pragma once

#include "kernels/cuda/ragged_store.cuh"
#include "kernels/integer_epilogue.hpp"

namespace lacuna::detail {

/// Ragged ones have 16-bit values, in the layout of store_ragged_row().
enum class Rows { aligned, ragged };

/// `rows` rows of `runs` runs of `length` adjacent channels.
template <class T, int rows, int runs, int length, Rows kind = Rows::aligned>
class BlockEpilogue {
 public:
  /// Whether every run lies wholly inside or outside the channels, and is aligned.
  static __device__ __forceinline__ bool suits(const ConvProblem& problem) {
    const bool is_ready = std::is_integral_v<T>
                              ? problem.rescale.scales != nullptr
                              : is_aligned(problem.output, length * sizeof(T)) &&
                                    is_aligned(problem.residual, length * sizeof(T)) &&
                                    is_aligned(problem.bias, length * sizeof(T));
    return is_ready && problem.out_channels % length == 0;
  }

  /// Runs start `spacing` apart from `first_channel` of the group.
  __device__ __forceinline__ BlockEpilogue(const ConvProblem& problem, int group, int first_channel,
                                           int spacing)
      : problem_(problem),
        first_(group * problem.out_channels + first_channel),
        remaining_(problem.out_channels - first_channel),
        spacing_(spacing) {}

  /// The whole warp calls `row_of(r)`, which may give `not_found`. `sum_at(r, i)` counts i over
  /// runs.
  template <class RowOf, class SumAt>
  __device__ __forceinline__ void finish(const RowOf& row_of, const SumAt& sum_at) {
    start(sum_at);
    const Rescale& rescale = problem_.rescale;
    if constexpr (std::is_integral_v<T>) {
      if (problem_.residual == nullptr) {
      } else if (rescale.residual == ScalarType::i8) {
        add_residual<std::int8_t>(row_of, rescale.residual_scale);
      } else {
        add_residual<half>(row_of, rescale.residual_scale);
      }
      apply_activation(problem_.activation, values_, rows * width);
      if (rescale.output != ScalarType::i8) return store<half>(row_of);
    } else {
      if (problem_.residual != nullptr) add_residual<T>(row_of, 1);
      apply_activation(problem_.activation, values_, rows * width);
    }
    store<T>(row_of);
  }

 private:
  static constexpr int width = runs * length;

  template <class Value>
  __device__ __forceinline__ Pack<Value, length> load(const Value* at, int run,
                                                      bool exists = true) const {
    Pack<Value, length> loaded = {};
    at += run * spacing_;
    if constexpr (kind == Rows::ragged) {
#pragma unroll
      for (int c = 0; c < length; ++c) {
        if (exists && run * spacing_ + c < remaining_) loaded.values[c] = at[c];
      }
    } else if (exists && has(run)) {
      loaded = *reinterpret_cast<const Pack<Value, length>*>(at);
    }
    return loaded;
  }
  __device__ __forceinline__ bool has(int run) const { return run * spacing_ < remaining_; }
  __device__ __forceinline__ std::int64_t offset(std::int32_t row) const {
    return std::int64_t{row} * (problem_.groups * problem_.out_channels) + first_;
  }

  template <class SumAt>
  __device__ __forceinline__ void start(const SumAt& sum_at) {
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      if constexpr (std::is_integral_v<T>) {
        const auto bias = load(problem_.rescale.bias + first_, run);
        const auto scales = load(problem_.rescale.scales + first_, run);
#pragma unroll
        for (int i = 0; i < rows * length; ++i) {
          const int c = i % length;
          values_[i / length * width + run * length + c] =
              bias.values[c] +
              static_cast<float>(sum_at(i / length, run * length + c)) * scales.values[c];
        }
      } else {
        const auto bias =
            load(static_cast<const T*>(problem_.bias) + first_, run, problem_.bias != nullptr);
#pragma unroll
        for (int i = 0; i < rows * length; ++i) {
          const int c = i % length;
          values_[i / length * width + run * length + c] =
              sum_at(i / length, run * length + c) + bias.values[c];
        }
      }
    }
  }

  template <class Value, class RowOf>
  __device__ __forceinline__ void add_residual(const RowOf& row_of, float factor) {
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      const std::int32_t row = row_of(r);
#pragma unroll
      for (int run = 0; run < runs; ++run) {
        const auto more =
            load(static_cast<const Value*>(problem_.residual) + offset(row), run, row != not_found);
#pragma unroll
        for (int c = 0; c < length; ++c) {
          values_[r * width + run * length + c] += static_cast<float>(more.values[c]) * factor;
        }
      }
    }
  }

  /// Sums outside the output may be anything, and do not count.
  template <class RowOf>
  __device__ __forceinline__ void flag_overflow(const RowOf& row_of) const {
    bool overflows = false;
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      bool in_row = false;
#pragma unroll
      for (int run = 0; run < runs; ++run) {
        bool in_run = false;
#pragma unroll
        for (int c = 0; c < length; ++c) {
          const bool exists = kind == Rows::aligned || run * spacing_ + c < remaining_;
          in_run |= exists & overflows_half(values_[r * width + run * length + c]);
        }
        in_row |= in_run & has(run);
      }
      overflows |= in_row & (row_of(r) != not_found);
    }
    if (overflows) raise_flag(problem_.overflow);
  }

  template <class Value, class RowOf>
  __device__ __forceinline__ void store(const RowOf& row_of) const {
    if constexpr (std::is_same_v<Value, half>) {
      if (problem_.overflow != nullptr) flag_overflow(row_of);
    }
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      const std::int32_t row = row_of(r);
      const auto rounded = [&](int run) {
        Pack<Value, length> pack;
#pragma unroll
        for (int c = 0; c < length; ++c) {
          const float value = values_[r * width + run * length + c];
          if constexpr (std::is_integral_v<Value>) {
            pack.values[c] = round_to_int8(value * problem_.rescale.output_factor);
          } else {
            pack.values[c] = value;
          }
        }
        return pack;
      };
      Value* const to = static_cast<Value*>(problem_.output) + offset(row);
      if constexpr (kind == Rows::ragged) {
        const int before = threadIdx.x % 4 * length;
        store_ragged_row<runs>(reinterpret_cast<std::uint16_t*>(to - before),
                               row != not_found ? remaining_ + before : 0, [&](int run) {
                                 return bit_cast<Pack<std::uint32_t, 4>>(rounded(run));
                               });
      } else {
#pragma unroll
        for (int run = 0; run < runs; ++run) {
          const Pack<Value, length> pack = rounded(run);
          if (row != not_found && has(run))
            *reinterpret_cast<Pack<Value, length>*>(to + run * spacing_) = pack;
        }
      }
    }
  }

  const ConvProblem& problem_;
  int first_;
  int remaining_;
  int spacing_;
  float values_[rows * width];
};

}  // namespace lacuna::detail
