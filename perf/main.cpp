#include "workloads.hpp"

int main(int argc, char** argv) {
  namespace perf = lacuna::perf;
  // Forced kernels and tiles are for tuning, and run only when a filter asks for them.
  std::string usual = "--benchmark_filter=-^(forced|tiles|gradient_tiles|structured_sweep)/";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, usual.data());
  int count = argc + 1;
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  const Kokkos::ScopeGuard kokkos(count, arguments.data());
  benchmark::AddCustomContext("lacuna", LACUNA_VERSION);
  benchmark::AddCustomContext("kokkos", std::to_string(KOKKOS_VERSION));
  benchmark::AddCustomContext("backend", perf::Instance::name());
  benchmark::AddCustomContext("concurrency", std::to_string(perf::Instance().concurrency()));
  perf::add_batched_benchmarks();
  perf::add_layer_benchmarks();
  perf::add_map_benchmarks();
  perf::add_mask_benchmarks();
  perf::add_network_benchmarks();
  perf::add_structured_benchmarks();
  perf::add_table_benchmarks();
  perf::add_training_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return perf::any_benchmark_failed() ? 1 : 0;
}
