// Runs the CenterPoint backbone on a simulated lidar scan, and prints what each layer did.
#include <lacuna/lacuna.hpp>

#include "support/centerpoint.hpp"
#include "support/simulated_scan.hpp"

#include <cstdio>

namespace {

using Instance = Kokkos::DefaultExecutionSpace;
constexpr bool on_cpu = std::is_same_v<lacuna::DefaultDevice, lacuna::HostDevice>;
using Scalar = std::conditional_t<on_cpu, float, lacuna::half>;
using Network = lacuna::examples::CenterPoint<Scalar>;

lacuna::SparseTensor<Scalar> simulate_scan(const Instance& exec) {
  const lacuna::examples::SimulatedScan scan;
  const std::size_t rows = scan.voxels().size();
  const lacuna::Matrix<std::int32_t, lacuna::HostDevice> cells("cells", rows, 4);
  const lacuna::Matrix<Scalar, lacuna::HostDevice> points("points", rows, Network::input_channels);
  std::size_t row = 0;
  for (const auto& [cell, point] : scan.voxels()) {
    std::copy(cell.begin(), cell.end(), &cells(row, 1));
    std::copy(point.begin(), point.end(), &points(row++, 0));
  }
  return lacuna::to_device(
      exec, lacuna::make_sparse_tensor(Kokkos::DefaultHostExecutionSpace(), cells, points,
                                       {lacuna::Domain::bounded(Network::grid)}));
}

void run_demo(const Instance& exec) {
  const auto scan = simulate_scan(exec);
  const Network network(exec);
  // A new set has no cached maps, so each run builds them all, as it would for a new frame.
  const auto new_frame = [&] {
    return lacuna::make_sparse_tensor(exec, scan.coords().coordinates(), scan.features(),
                                      {scan.coords().domain()});
  };
  static_cast<void>(network.run(exec, new_frame()));  // fills the memory pool

  std::printf("CenterPoint backbone with random weights, on a simulated scan of %d voxels\n",
              scan.capacity());
  std::printf("%s on %s\n\n", on_cpu ? "float32" : "float16", Instance::name());
  std::printf("%-16s %10s %8s %9s  %-32s %8s\n", "layer", "channels", "voxels", "pairs", "kernel",
              "ms");
  double seconds = 0;
  double operations = 0;
  const auto frame = new_frame();
  Kokkos::Timer timer;
  network.run(
      exec, frame, [&](const auto& layer, const auto& x, const auto& y, const auto& choice) {
        exec.fence();
        const double elapsed = timer.seconds();
        const auto pairs =
            static_cast<double>(lacuna::KernelMap(exec, x.coords(), layer.geometry).pairs(exec));
        std::printf("%-16s %3d -> %3d %8d %9.0f  %-32s %8.3f\n", layer.name.c_str(), x.channels(),
                    y.channels(), y.rows(exec), pairs, to_string(choice).c_str(), 1e3 * elapsed);
        seconds += elapsed;
        operations += 2 * pairs * x.channels() * y.channels();
        timer.reset();
      });
  std::printf("\n%.1f useful GFLOP in %.2f ms, kernel maps included: %.0f GFLOP/s\n",
              1e-9 * operations, 1e3 * seconds, 1e-9 * operations / seconds);
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    run_demo(Instance());
  } catch (const lacuna::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
