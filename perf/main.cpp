#include "workloads.hpp"

#include <iostream>

namespace {

/// Reads our own flags, and returns the other arguments.
std::vector<char*> read_flags(int argc, char** argv, std::string& kernel) {
  std::vector<char*> others;
  for (int i = 0; i < argc; ++i) {
    const std::string argument = argv[i];
    const std::size_t value = argument.find('=') + 1;
    const std::string flag = argument.substr(0, value);
    if (flag == "--kernel=") {
      kernel = argument.substr(value);
    } else if (flag == "--save=") {
      lacuna::perf::flags().save_folder = argument.substr(value);
    } else {
      others.push_back(argv[i]);
    }
  }
  return others;
}

bool force_kernel(const std::string& name) {
  namespace perf = lacuna::perf;
  std::string names;
  // Only bfloat16 can take all of a CPU's kernels.
  using Scalar = std::conditional_t<perf::on_cpu, lacuna::bfloat16, perf::Usual>;
  for (const lacuna::Kernel kernel : lacuna::available_kernels<Scalar>(perf::Instance())) {
    if (to_string(kernel) == name) {
      perf::flags().kernel = kernel;
      return true;
    }
    names += " " + to_string(kernel);
  }
  std::cerr << "lacuna_perf: got --kernel=" << name << ", expected one of" << names << "\n";
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  namespace perf = lacuna::perf;
  // Forced kernels, tiles and sweeps are for tuning, and run only when a filter asks for them.
  std::string usual = "--benchmark_filter=-^(forced|tiles|gradient_tiles|structured_sweep|sweep)/";
  std::string kernel = "automatic";
  std::vector<char*> arguments = read_flags(argc, argv, kernel);
  arguments.insert(arguments.begin() + 1, usual.data());
  auto count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  const Kokkos::ScopeGuard kokkos(count, arguments.data());
  if (kernel != "automatic" && !force_kernel(kernel)) return 2;
  benchmark::AddCustomContext("lacuna", LACUNA_VERSION);
  benchmark::AddCustomContext("kokkos", std::to_string(KOKKOS_VERSION));
  benchmark::AddCustomContext("backend", perf::Instance::name());
  benchmark::AddCustomContext("concurrency", std::to_string(perf::Instance().concurrency()));
  perf::add_peak_benchmarks();
#if defined(LACUNA_ENABLE_KOKKOS_KERNELS)
  perf::add_assembled_benchmarks();
  perf::add_batched_benchmarks();
#endif
  perf::add_growth_benchmarks();
  perf::add_layer_benchmarks();
  perf::add_space_time_benchmarks();
  perf::add_map_benchmarks();
  perf::add_mask_benchmarks();
  perf::add_network_benchmarks();
  perf::add_structured_benchmarks();
  perf::add_sweep_benchmarks();
  perf::add_table_benchmarks();
  perf::add_training_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return perf::any_benchmark_failed() ? 1 : 0;
}
