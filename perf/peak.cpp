// The multiply-add peak of a CPU's cores, on the threads and with the vectors of the kernel in use.

#include "core/execution.hpp"
#include "fma_chains.hpp"
#include "workloads.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::perf {
namespace {

template <class Real>
void run_peak(benchmark::State& state) {
  const Exec<HostDevice> exec;
  const Kernel kernel = flags().kernel == Kernel::automatic
                            ? available_kernels<Real, HostDevice>(exec).front()
                            : flags().kernel;
  const int bytes = kernel == Kernel::simd_avx512 ? 64 : (kernel == Kernel::simd_avx2 ? 32 : 16);
  constexpr std::int64_t steps = 1 << 19;
  constexpr int samples = 25;
  std::vector<double> counts(exec.concurrency());
  // The best sample and not the median: a disturbed peak would flatter whatever is held against it.
  for ([[maybe_unused]] const auto iteration : state) {
    double best = INFINITY;
    for (int sample = 0; sample < samples; ++sample) {
      const Kokkos::Timer timer;
      detail::for_each_index(exec, "lacuna::perf::peak", exec.concurrency(), [&](std::int64_t i) {
        counts[i] = run_fma_chains<Real>(bytes, steps);
      });
      exec.fence();
      best = std::min(best, timer.seconds());
    }
    state.SetIterationTime(best);
  }
  double total = 0;
  for (const double count : counts) {
    require(count > 0 && std::fmod(count, steps) == 0, "every chain took all its steps");
    total += count;
  }
  state.SetLabel(to_string(kernel));
  state.counters["FLOP"] = benchmark::Counter(2 * total, benchmark::Counter::kIsRate);
}

}  // namespace

void add_peak_benchmarks() {
  if (!on_cpu) return;
  add_benchmark("peak/f32", run_peak<float>);
  add_benchmark("peak/f64", run_peak<double>);
}

}  // namespace lacuna::perf
