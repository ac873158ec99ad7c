#include "workloads.hpp"

#include <lacuna/io/point_file.hpp>

#include "io/tensor_file.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <set>
#include <utility>

namespace lacuna::perf {
namespace {

bool has_failed = false;

/// The cells whose centres lie `radius` to `outer` from the middle, in lexicographic order.
Workload make_shell(double radius, double outer) {
  const auto middle = static_cast<int>(std::ceil(outer));
  Workload shell{{}, {}, {Domain::bounded(2 * middle)}};
  const auto square = [&](int c) { return (c + 0.5 - middle) * (c + 0.5 - middle); };
  for (int x = 0; x < 2 * middle; ++x) {
    for (int y = 0; y < 2 * middle; ++y) {
      const double across = square(x) + square(y);
      const auto hollow = static_cast<int>(std::sqrt(std::max(0.0, radius * radius - across)));
      for (int z = 0; z < 2 * middle; ++z) {
        if (z == middle - hollow) z += 2 * hollow;
        const double r2 = across + square(z);
        if (r2 >= radius * radius && r2 < outer * outer) shell.cells.push_back({0, x, y, z});
      }
    }
  }
  return shell;
}

Workload make_cube(double rows, int spacing) {
  const int extent = spacing * static_cast<int>(std::lround(std::cbrt(rows)));
  Workload cube{{}, {}, {Domain::bounded(extent)}};
  for (int x = 0; x < extent; x += spacing) {
    for (int y = 0; y < extent; y += spacing) {
      for (int z = 0; z < extent; z += spacing) cube.cells.push_back({0, x, y, z});
    }
  }
  return cube;
}

std::string scan_path(const std::string& name) {
  const char* const data = std::getenv("LACUNA_TEST_DATA");
  require(data != nullptr, "LACUNA_TEST_DATA is set");
  return std::string(data) + "/scans/" + name;
}

/// Samples of one scan at 5 cm, a quarter turn apart, in the order of their first points.
Workload read_kitti(int samples) {
  constexpr double voxel_size = 0.05;
  const Index3 grid(3328, 3328, 512);
  Workload kitti{{}, {}, {Domain::bounded(grid), samples}};
  auto positions = read_points(scan_path("lidar/semantickitti_00_000000.bin")).positions();
  for (int sample = 0; sample < samples; ++sample) {
    std::set<Cell> seen;
    for (std::size_t i = 0; i < positions.size(); i += 3) {
      double* const at = &positions[i];
      Cell cell{sample};
      for (int axis = 0; axis < 3; ++axis)
        cell[axis + 1] = static_cast<int>(std::floor(at[axis] / voxel_size)) + grid[axis] / 2;
      if (seen.insert(cell).second) kitti.cells.push_back(cell);
      at[0] = -std::exchange(at[1], at[0]);
    }
  }
  return kitti;
}

Workload read_lidar() {
  const auto file = detail::read_tensor_file(scan_path("voxels/centerpoint.indices_zyx.tensor"));
  Workload lidar{std::vector<Cell>(file.bytes.size() / sizeof(Cell)),
                 {},
                 {Domain::bounded({41, 1440, 1440})},
                 591'581};
  std::memcpy(lidar.cells.data(), file.bytes.data(), lidar.cells.size() * sizeof(Cell));
  return lidar;
}

Workload make_workload(const std::string& name) {
  if (name == "lidar") return read_lidar();
  if (name == "kitti") return read_kitti(4);
  if (name == "kitti1") return read_kitti(1);
  if (name == "band") return make_shell(148, 151.7);
  if (name == "shell") {
    Workload shell = make_shell(254, 255.25);
    shell.pairs = 12'910'488;
    return shell;
  }
  const std::string shape = name.substr(0, name.find('_'));
  const double rows = std::stod(name.substr(shape.size() + 1));
  if (shape == "solid") return make_cube(rows, 1);
  if (shape == "isolated") return make_cube(rows, 2);
  const double radius = std::sqrt(rows / (5 * M_PI));
  Workload shell = make_shell(radius - 0.625, radius + 0.625);
  if (shape == "shuffled") std::shuffle(shell.cells.begin(), shell.cells.end(), std::mt19937(1));
  return shell;
}

}  // namespace

Flags& flags() {
  static Flags given;
  return given;
}

const Workload& workload(const std::string& name) {
  static std::map<std::string, Workload> made;
  if (made.count(name) == 0) {
    Workload fresh = make_workload(name);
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
  std::vector<double> samples(estimate < 0.5 ? 11 : (estimate < 2 ? 5 : 3));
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
