// Kernels that stream through features work on runs of adjacent values. A GPU thread moves a run in
// 16-byte pieces, and a CPU's compiler turns its loops into vector instructions.

#pragma once

#include <lacuna/core/scalar.hpp>

#include "core/arithmetic.hpp"
#include "core/execution.hpp"

#include <cstdint>

namespace lacuna::detail {

constexpr int run_length = 8;

#define LACUNA_EACH_LANE(i) LACUNA_UNROLL for (int i = 0; i < run_length; ++i)

template <class Value>
struct Run {
  Value values[run_length];

  LACUNA_INLINE Value& operator[](int lane) { return values[lane]; }
  LACUNA_INLINE const Value& operator[](int lane) const { return values[lane]; }
};

template <class Value>
LACUNA_INLINE Run<Value> run_of(Value value) {
  Run<Value> run;
  LACUNA_EACH_LANE(i) run[i] = value;
  return run;
}

/// Lanes from `count` on are zero.
template <class Value, class T>
LACUNA_INLINE Run<Value> load_run(const T* from, int count) {
  Run<Value> run;
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  if (count == run_length && is_aligned(from, alignof(Pack<T, run_length>))) {
    const auto packed = *reinterpret_cast<const Pack<T, run_length>*>(from);
    LACUNA_EACH_LANE(i) run[i] = static_cast<Value>(packed.values[i]);
    return run;
  }
#else
  if (count == run_length) {
    LACUNA_EACH_LANE(i) run[i] = static_cast<Value>(from[i]);
    return run;
  }
#endif
  LACUNA_EACH_LANE(i) run[i] = i < count ? static_cast<Value>(from[i]) : Value{};
  return run;
}

template <class T, class Value>
LACUNA_INLINE void store_run(T* to, int count, const Run<Value>& run) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  if (count == run_length && is_aligned(to, alignof(Pack<T, run_length>))) {
    Pack<T, run_length> packed;
    LACUNA_EACH_LANE(i) packed.values[i] = static_cast<T>(run[i]);
    *reinterpret_cast<Pack<T, run_length>*>(to) = packed;
    return;
  }
#else
  if (count == run_length) {
    LACUNA_EACH_LANE(i) to[i] = static_cast<T>(run[i]);
    return;
  }
#endif
  LACUNA_EACH_LANE(i) {
    if (i < count) to[i] = static_cast<T>(run[i]);
  }
}

/// Part of one row.
struct RunPlace {
  std::int64_t row;
  int channel;
  int count;
  std::int64_t offset;  ///< in a row-major matrix
};

template <bool takes_whole_rows, class Rows, class Body>
struct EachRun {
  Rows rows;
  int channels;
  int runs;
  Body body;

  KOKKOS_FORCEINLINE_FUNCTION void visit(std::int64_t row, int channel, int count) const {
    body(RunPlace{row, channel, count, row * channels + channel});
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::int64_t row = takes_whole_rows ? i : i / runs;
    if (row >= rows.get()) return;
    if (takes_whole_rows) {
      // Whole runs get code of their own, with no test of their length.
      int channel = 0;
      for (; channel + run_length <= channels; channel += run_length)
        visit(row, channel, run_length);
      if (channel < channels) visit(row, channel, channels - channel);
    } else {
      const int channel = static_cast<int>(i - row * runs) * run_length;
      visit(row, channel, smaller(+run_length, channels - channel));
    }
  }
};

/// Calls `body(RunPlace)` for each run of each active row. `rows` is a RowCount.
template <class Space, class Rows, class Body>
void for_each_run(const Space& exec, const char* label, Rows rows, int channels, const Body& body) {
  const int runs = ceil_divide(channels, run_length);
  for_each_index(exec, label, std::int64_t{rows.bound} * (runs_on_host<Space> ? 1 : runs),
                 EachRun<runs_on_host<Space>, Rows, Body>{rows, channels, runs, body});
}

}  // namespace lacuna::detail
