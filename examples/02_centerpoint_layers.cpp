// Runs the CenterPoint backbone on a simulated lidar scan, and prints what each layer did.
#include <lacuna/lacuna.hpp>

#include "support/centerpoint.hpp"
#include "support/street.hpp"

#include <cstdio>

namespace {

using Instance = Kokkos::DefaultExecutionSpace;
constexpr bool on_cpu = std::is_same_v<lacuna::DefaultDevice, lacuna::HostDevice>;
using Scalar = std::conditional_t<on_cpu, float, lacuna::half>;
using Network = lacuna::examples::CenterPoint<Scalar>;

/// Ten sweeps on CenterPoint's grid. A voxel has the mean x, y, z, intensity and time lag of its
/// points.
lacuna::SparseTensor<Scalar> simulate_scan(const Instance& exec) {
  lacuna::examples::Street street(1);
  std::vector<std::array<double, 3>> positions;  // z, y, x
  std::vector<std::array<double, Network::input_channels>> features;
  for (int sweep = 0; sweep < 10; ++sweep) {
    for (const auto& [at, intensity, label] : street.sweep(32, 1080, -0.25 * sweep)) {
      positions.push_back({at[2], at[1], at[0]});
      features.push_back({at[0], at[1], at[2], intensity, 0.05 * sweep});
    }
  }
  using HostMatrix = lacuna::Matrix<double, lacuna::HostDevice>;
  const Kokkos::DefaultHostExecutionSpace host;
  const lacuna::PointCloud<lacuna::HostDevice> cloud(
      host, HostMatrix(positions[0].data(), positions.size(), 3),
      {{0.2, 0.075, 0.075}, {-5, -54, -54}, lacuna::Domain::bounded(Network::grid)});
  const auto points = lacuna::make_row_tensor(
      host, HostMatrix(features[0].data(), features.size(), Network::input_channels));
  return lacuna::to_device(exec,
                           lacuna::convert<Scalar>(host, lacuna::voxelize(host, points, cloud)));
}

void print_layers(const Instance& exec) {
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
    print_layers(Instance());
  } catch (const lacuna::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
