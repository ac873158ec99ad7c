// CenterPoint from coordinates on the device to the dense output, with every map built each time.

#include "support/centerpoint.hpp"
#include "workloads.hpp"

#include <cmath>

namespace lacuna::perf {
namespace {

using examples::CenterPoint;

template <class T>
Dense<T> infer(const CenterPoint<T>& network, const Matrix<T>& features) {
  const Instance exec;
  Dense<T> dense = to_dense(exec, network.run(exec, {workload("lidar").new_set(), features}));
  exec.fence();
  return dense;
}

template <class T>
Matrix<T> random_features() {
  Matrix<T> features("features", workload("lidar").cells.size(), CenterPoint<T>::input_channels);
  fill_random(Instance(), features, 1);
  return features;
}

/// The float64 kernels stand in for a reference; the tests hold them to an independent one.
template <class T>
void check_against_double(const Dense<T>& dense) {
  const auto got = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), dense);
  const auto expected = Kokkos::create_mirror_view_and_copy(
      Kokkos::HostSpace(), infer(CenterPoint<double>(Instance()), random_features<double>()));
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error += std::pow(got.data()[i] - expected.data()[i], 2);
    size += std::pow(expected.data()[i], 2);
  }
  // Each of 21 layers rounds its weights and its output.
  require(std::sqrt(error / size) < 42 * (sizeof(T) == 2 ? 0x1p-11 : 0x1p-22),
          "the output is right");
}

template <class T>
void run_network(benchmark::State& state) {
  const CenterPoint<T> network{Instance()};
  const Matrix<T> features = random_features<T>();
  release_cached_memory();
  measure(state, [&] { infer(network, features); });
  const MemoryUsage usage = memory_usage();
  state.counters["pool_MiB"] =
      static_cast<double>(usage.live_bytes + usage.cached_bytes) / (1 << 20);
  check_against_double(infer(network, features));
}

}  // namespace

void add_network_benchmarks() {
  add_benchmark("centerpoint/f16", run_network<half>);
  if (on_cpu) add_benchmark("centerpoint/f32", run_network<float>);
}

}  // namespace lacuna::perf
