#pragma once

#include <lacuna/lacuna.hpp>

#include <benchmark/benchmark.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::perf {

using Instance = Exec<DefaultDevice>;
using Cell = std::array<std::int32_t, 4>;
constexpr bool on_cpu = std::is_same_v<DefaultDevice, HostDevice>;
using Usual = std::conditional_t<on_cpu, float, half>;
using Other = std::conditional_t<on_cpu, half, float>;

/// From the command line.
struct Flags {
  Kernel kernel = Kernel::automatic;  ///< for single layers and the peak
  std::string save_folder;
};
Flags& flags();

/// The voxels of docs/performance.md.
struct Workload {
  std::vector<Cell> cells;
  Matrix<std::int32_t> coordinates;  ///< the same, on the device
  SetOptions options;
  std::int64_t pairs = 0;  ///< of a 3x3x3 submanifold convolution, where known beforehand

  [[nodiscard]] CoordinateSet<> new_set() const { return {Instance(), coordinates, options}; }
};

/// "shell" or "band"; "lidar", "kitti" or "kitti1", which throw without LACUNA_TEST_DATA; or about
/// N voxels, as "shell_N", "shuffled_N", "isolated_N" or "solid_N".
const Workload& workload(const std::string& name);

/// Registers a benchmark that reports the median of several runs. An exception, such as a failed
/// check of the output, is reported in place of a time, and fails the program.
void add_benchmark(const std::string& name, const std::function<void(benchmark::State&)>& body);
bool any_benchmark_failed();

/// Times warm calls of `work`. On a GPU several are queued between two fences.
void measure(benchmark::State& state, const std::function<void()>& work);

template <class T>
const char* scalar_name(bool tf32) {
  if (sizeof(T) == 2) return std::is_same_v<T, half> ? "f16" : "bf16";
  return sizeof(T) == 8 ? "f64" : (tf32 ? "tf32" : "f32");
}

void require(bool holds, const std::string& what);

void add_assembled_benchmarks();
void add_batched_benchmarks();
void add_growth_benchmarks();
void add_layer_benchmarks();
void add_map_benchmarks();
void add_mask_benchmarks();
void add_network_benchmarks();
void add_peak_benchmarks();
void add_space_time_benchmarks();
void add_structured_benchmarks();
void add_sweep_benchmarks();
void add_table_benchmarks();
void add_training_benchmarks();

}  // namespace lacuna::perf
