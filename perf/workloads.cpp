#include "workloads.hpp"

#include "io/tensor_file.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

namespace lacuna::perf {
namespace {

bool has_failed = false;

Workload make_shell() {
  Workload shell{{}, {}, {Domain::bounded(512)}, 12'910'488};
  const auto square = [](int c) { return (c - 255.5) * (c - 255.5); };
  for (int x = 0; x < 512; ++x) {
    for (int y = 0; y < 512; ++y) {
      for (int z = 0; z < 512; ++z) {
        const double r2 = square(x) + square(y) + square(z);
        if (r2 >= 254.0 * 254.0 && r2 < 255.25 * 255.25) shell.cells.push_back({0, x, y, z});
      }
    }
  }
  return shell;
}

Workload read_lidar() {
  const char* const data = std::getenv("LACUNA_TEST_DATA");
  require(data != nullptr, "LACUNA_TEST_DATA is set");
  const auto file =
      detail::read_tensor_file(std::string(data) + "/scans/voxels/centerpoint.indices_zyx.tensor");
  Workload lidar{std::vector<Cell>(file.bytes.size() / sizeof(Cell)),
                 {},
                 {Domain::bounded({41, 1440, 1440})},
                 591'581};
  std::memcpy(lidar.cells.data(), file.bytes.data(), lidar.cells.size() * sizeof(Cell));
  return lidar;
}

}  // namespace

const Workload& workload(const std::string& name) {
  static std::map<std::string, Workload> made;
  if (made.count(name) == 0) {
    Workload fresh = name == "shell" ? make_shell() : read_lidar();
    fresh.coordinates = Matrix<std::int32_t>(name, fresh.cells.size(), 4);
    Kokkos::deep_copy(fresh.coordinates, Matrix<std::int32_t, HostDevice>(fresh.cells[0].data(),
                                                                          fresh.cells.size(), 4));
    made[name] = std::move(fresh);
    Kokkos::push_finalize_hook([name] { made.erase(name); });
  }
  return made[name];
}

void add_benchmark(const std::string& name, const std::function<void(benchmark::State&)>& body) {
  const auto guarded = [body](benchmark::State& state) {
    try {
      body(state);
    } catch (const std::exception& error) {
      has_failed = true;
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), guarded)
      ->UseManualTime()
      ->Iterations(1)
      ->Unit(benchmark::kMillisecond);
}

bool any_benchmark_failed() { return has_failed; }

void measure(benchmark::State& state, const std::function<void()>& work) {
  const auto seconds_per_call = [&](int calls) {
    Kokkos::fence();
    const Kokkos::Timer timer;
    for (int i = 0; i < calls; ++i) work();
    Kokkos::fence();
    return timer.seconds() / calls;
  };
  work();
  const double estimate = seconds_per_call(1);
  const int calls = static_cast<int>(std::clamp(5e-3 / estimate, 1.0, 200.0));
  std::vector<double> samples(estimate < 0.5 ? 11 : 5);
  for ([[maybe_unused]] const auto iteration : state) {
    for (double& sample : samples) sample = seconds_per_call(calls);
    std::sort(samples.begin(), samples.end());
    state.SetIterationTime(samples[samples.size() / 2]);
  }
}

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("expected that " + what);
}

}  // namespace lacuna::perf
