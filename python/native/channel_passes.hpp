// Passes over a matrix of features that treat each channel alike in all rows.

#pragma once

#include "array.hpp"
#include "coords/row_count.hpp"
#include "ops/column_sums.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
#include "phases.cuh"
#endif

namespace lacuna::python {

struct Extents {
  std::int32_t rows;
  int channels;
};

/// Calls `pass(Stretch)` for each run of channels in each strip of rows.
template <class Space, class Pass>
struct Strips {
  static constexpr bool on_host = detail::runs_on_host<Space>;
  static constexpr int strip_rows = on_host ? 32 : 8;
  Extents extents;
  Pass pass;

  [[nodiscard]] detail::RowCount count() const {
    return {detail::ceil_divide(extents.rows, +strip_rows)};
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(detail::RunPlace strip) const {
    const std::int64_t row = strip.row * strip_rows;
    const auto rows =
        static_cast<int>(detail::smaller<std::int64_t>(strip_rows, extents.rows - row));
    pass(detail::Stretch{{row, strip.channel, strip.count, row * extents.channels + strip.channel},
                         rows,
                         extents.channels});
  }
};

template <class Space, class Pass>
void for_each_strip(const Space& exec, const char* label, Extents extents, const Pass& pass) {
  const Strips<Space, Pass> strips{extents, pass};
  detail::for_each_run(exec, label, strips.count(), extents.channels, strips);
}

/// Sums `terms` down each channel, hands the sums to `use`, and then runs `pass` on all strips.
template <class Value, class Device, class Terms, class User, class Pass>
void sum_then_pass(const Exec<Device>& exec, const char* label, Extents extents, const Terms& terms,
                   const User& use, const Pass& pass, [[maybe_unused]] Spare spare) {
  using namespace detail;
  const Segments all{{extents.rows}, extents.rows};
  const int channels = extents.channels;
#if defined(KOKKOS_ENABLE_CUDA)
  if constexpr (!runs_on_host<Exec<Device>>) {
    // Larger matrices keep the GPU busy for longer than three launches take. The bits are the same.
    constexpr std::int64_t most_values = 1 << 23;
    const BlockShape shape = block_shape(all, channels);
    const std::int64_t bytes = (shape.parts + std::int64_t{1}) * channels * sizeof(Value);
    if (std::int64_t{extents.rows} * channels <= most_values && bytes <= spare.bytes &&
        is_aligned(spare.data, alignof(Value))) {
      using Reduce = ReduceBlock<Value, Terms>;
      using Merge = MergeInBlock<Value, MergeChunks<Value, User>>;
      using Each = EachRun<false, RowCount, Strips<Exec<Device>, Pass>>;
      auto* const totals = static_cast<Value*>(spare.data);
      Value* const parts = totals + channels;
      const Merge merge{{parts, shape.parts, shape.parts, channels, totals, use}};
      const Strips<Exec<Device>, Pass> strips{extents, pass};
      const int runs = ceil_divide(channels, run_length);
      if (launch_phases(exec,
                        Phase<Reduce>{shape.threads(), {all.rows, channels, shape, terms, parts}},
                        Phase<Merge>{merge.threads(), merge},
                        Phase<Each>{std::int64_t{strips.count().bound} * runs,
                                    {strips.count(), channels, runs, strips}})) {
        return;
      }
    }
  }
#endif
  reduce_own_columns<Value, Device>(exec, label, all, channels, terms, 0, use);
  for_each_strip(exec, label, extents, pass);
}

}  // namespace lacuna::python
