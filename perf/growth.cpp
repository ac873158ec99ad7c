// Ten times the tensors must take about ten times as long. Each case reports the time at 5,000 and
// its `ratio` to that at 500, and fails above 15.

#include "workloads.hpp"

#include <algorithm>

namespace lacuna::perf {
namespace {

const SetOptions box{Domain::bounded(12)};

/// One pass of training over samples that stay in memory, with their maps.
void run_epoch(int samples) {
  const Instance exec;
  std::vector<SparseTensor<float>> held;
  held.reserve(samples);
  for (int i = 0; i < samples; ++i)
    held.push_back(random_tensor<float>(exec, 100 + i % 50, 4, box, i));
  nn::SubMConv3D<float> layer(4, 4);
  nn::AdamW optimizer(layer.parameters());
  for (const auto& x : held) {
    const auto y = layer(exec, x);
    optimizer.minimize(exec, dot(exec, y, y, Total::mean));
  }
}

/// The gradient through a time loop.
void run_tape(int steps) {
  const Instance exec;
  nn::SubMConv3D<float> layer(4, 4);
  const auto start = Variable<float>::leaf(exec, random_tensor<float>(exec, 100, 4, box, 1));
  Variable<float> state = start;
  for (int i = 0; i < steps; ++i)
    state = state + 0.001 * activate(exec, layer(exec, state), Activation::tanh());
  backward(exec, total(exec, state));
  require(start.gradient().has_value(), "the gradient reaches the first step");
}

/// From an empty pool, since growing it is the hard part.
double seconds_of(void (*run)(int), int count) {
  std::vector<double> times;
  for (int sample = 0; sample < 5; ++sample) {
    release_cached_memory();
    const Kokkos::Timer timer;
    run(count);
    Kokkos::fence();
    times.push_back(timer.seconds());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void add_growth(const std::string& name, void (*run)(int)) {
  add_benchmark("growth/" + name, [run](benchmark::State& state) {
    const double few = seconds_of(run, 500);
    const double many = seconds_of(run, 5000);
    require(many <= 15 * few,
            "5,000 take at most 15 times as long as 500, not " + std::to_string(many / few));
    for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(many);
    state.counters["ratio"] = many / few;
  });
}

}  // namespace

void add_growth_benchmarks() {
  add_growth("epoch", run_epoch);
  add_growth("tape", run_tape);
}

}  // namespace lacuna::perf
