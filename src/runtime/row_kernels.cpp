#include "runtime/row_kernels.hpp"

#include "core/runs.hpp"
#include "kernels/epilogue.hpp"
#include "kernels/quantize.hpp"

namespace lacuna::detail {
namespace {

template <class T>
struct SumRuns {
  using Sum = Accumulator<T>;
  static constexpr bool meets_int8 = std::is_same_v<T, half>;
  ActivatedSum problem;

  static KOKKOS_FORCEINLINE_FUNCTION Run<Sum> load(const SumTerm& input, const RunPlace& at) {
    if (meets_int8 && input.type == ScalarType::i8) {
      Run<Sum> run =
          load_run<Sum>(static_cast<const std::int8_t*>(input.data) + at.offset, at.count);
      LACUNA_EACH_LANE(i) run[i] *= input.step;
      return run;
    }
    return load_run<Sum>(static_cast<const T*>(input.data) + at.offset, at.count);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const RunPlace& at) const {
    Run<Sum> sums = load(problem.first, at);
    if (problem.second.data != nullptr) {
      const Run<Sum> more = load(problem.second, at);
      LACUNA_EACH_LANE(i) sums[i] += more[i];
    }
    apply_activation(problem.activation, sums.values, run_length);
    if (meets_int8 && problem.output_type == ScalarType::i8) {
      Run<std::int8_t> steps;
      LACUNA_EACH_LANE(i)
      steps[i] = round_to_int8(static_cast<float>(sums[i]) * problem.output_factor);
      store_run(static_cast<std::int8_t*>(problem.output) + at.offset, at.count, steps);
    } else {
      store_run(static_cast<T*>(problem.output) + at.offset, at.count, sums);
      if constexpr (std::is_same_v<T, half>) {
        bool overflows = false;
        LACUNA_EACH_LANE(i) overflows |= overflows_half(sums[i]);
        if (overflows && problem.overflow != nullptr) raise_flag(problem.overflow);
      }
    }
  }
};

template <class T>
struct ExpandRuns {
  const std::int8_t* steps;
  const float* scales;
  T* weights;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const RunPlace& at) const {
    Run<float> run = load_run<float>(steps + at.offset, at.count);
    LACUNA_EACH_LANE(i) run[i] *= scales[at.row];
    store_run(weights + at.offset, at.count, run);
  }
};

struct ScanRuns {
  const half* values;
  std::int32_t* flag;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const RunPlace& at) const {
    flag_non_finite(flag, load_run<half>(values + at.offset, at.count).values, run_length);
  }
};

}  // namespace

void run_sum(const Instance& exec, ScalarType scalar, const ActivatedSum& problem, RowCount rows,
             std::int32_t channels) {
  with_scalar(scalar, [&](auto zero) {
    for_each_run(exec, "lacuna::Engine::sum", rows, channels, SumRuns<decltype(zero)>{problem});
  });
}

void scan_halves(const Instance& exec, const void* halves, RowCount rows, std::int32_t channels,
                 std::int32_t* flag) {
  for_each_run(exec, "lacuna::Engine::scan_halves", rows, channels,
               ScanRuns{static_cast<const half*>(halves), flag});
}

Buffer<char> expand_weights(const Instance& exec, const LayerWeights& layer) {
  const ScalarType scalar = layer.problem.scalar;
  auto weights =
      allocate_bytes<DefaultDevice>(exec, "Engine", layer.weights.size * size_of(scalar));
  with_scalar(scalar, [&](auto zero) {
    using T = decltype(zero);
    for_each_run(exec, "lacuna::Engine::expand_weights",
                 RowCount{static_cast<std::int32_t>(layer.scales.size)},
                 static_cast<int>(layer.weights.size / layer.scales.size),
                 ExpandRuns<T>{reinterpret_cast<const std::int8_t*>(layer.weights.data),
                               layer.scales.data, reinterpret_cast<T*>(weights.data)});
  });
  return weights;
}

}  // namespace lacuna::detail
