// Trains a network inside a running level-set solver to estimate curvature from volume fractions,
// which finite differences do badly. It learns from the curvature of the solver's own level set.
//
//     mpirun -n 2 04_level_set run.h5 100
//     mpirun -n 3 04_level_set run.h5 200     # goes on from run.h5, on other ranks
#include "shapes.hpp"

#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace level_set {

using namespace lacuna;

/// Before the flow has stretched the drops too far, new ones take their place.
constexpr int steps_per_release = 5;
constexpr int updates_per_step = 3;
/// The batch norms then keep their statistics. Those of two drops would hide the drops' own size.
constexpr int steps_with_statistics = 20;

Variable<float> estimate_curvature(const Instance& exec, nn::Module<float>& network,
                                   const Field& fractions, const CoordinateSet<>& cells) {
  return reindex(exec, network(exec, convert<float>(exec, scale(exec, fractions, 1, -0.5))), cells);
}

/// Returns whether the network beats finite differences of the same fractions on every shape.
bool report_errors(const Instance& exec, const Communicator& ranks, nn::Module<float>& network) {
  const NoGradient no_gradient;
  network.eval();
  if (ranks.rank() == 0) {
    std::puts("RMS error of the curvature, over the RMS of the exact one:");
    std::puts(
        "unseen shape   network   differences of smoothed fractions   differences of the level "
        "set");
  }
  bool is_better = true;
  for (const Shape& shape : unseen_shapes()) {
    const Field phi = fill_band(exec, ranks, shape.level, shape.level);
    const Field fractions = apply(exec, phi, phi.coords(), VolumeFraction());
    const auto cells = interface_cells(exec, fractions);
    const Field exact = reindex(exec, fill_band(exec, ranks, shape.level, shape.curvature), cells);
    const auto percent_off = [&](const Field& curvature) {
      return 100 * std::sqrt(item(exec, mse_loss(exec, curvature, exact)) /
                             item(exec, dot(exec, exact, exact, Total::mean)));
    };
    const Field smoothed = apply(exec, fractions, phi.coords(), Smooth());
    const double learnt = percent_off(
        convert<double>(exec, estimate_curvature(exec, network, fractions, cells).tensor()));
    const double of_fractions =
        percent_off(scale(exec, apply(exec, smoothed, cells, Curvature()), -1));
    const double of_level_set = percent_off(apply(exec, phi, cells, Curvature()));
    if (ranks.rank() == 0) {
      std::printf("%-12s %8.1f%% %34.1f%% %29.1f%%\n", shape.name.c_str(), learnt, of_fractions,
                  of_level_set);
    }
    is_better = is_better && learnt < of_fractions;
  }
  return is_better;
}

void simulate(const Instance& exec, const Communicator& ranks, const std::string& path,
              std::int64_t last_step) {
  // With no levels, this is two convolutions and a linear layer.
  nn::UNet<float> network({1, 1, {32}, {}, 1});
  network.reset_parameters(exec, 1);
  nn::OptimizerConfig config;
  config.learning_rate = 0.02;
  config.schedule = nn::halving_schedule(200, 10, 0.02);
  nn::AdamW optimizer(network.parameters(), config, 0.9, 0.99);

  std::optional<Field> phi;
  if (std::filesystem::exists(path)) {
    const Checkpoint earlier = read_checkpoint(path, ranks);
    restore(exec, earlier, network, optimizer);
    phi = restore_tensor<double>(exec, earlier, "phi");
    if (ranks.rank() == 0)
      std::printf("Restarting at step %ld on %d ranks\n",
                  static_cast<long>(optimizer.steps() / updates_per_step), ranks.size());
  }
  for (std::int64_t step = optimizer.steps() / updates_per_step + 1; step <= last_step; ++step) {
    if (step % steps_per_release == 1) {
      const Function drops = random_drops(step);
      phi = fill_band(exec, ranks, drops, drops);
    }
    phi = advance(exec, *phi);

    const Field fractions = apply(exec, *phi, phi->coords(), VolumeFraction());
    const auto cells = interface_cells(exec, fractions);
    const Variable target(exec, convert<float>(exec, apply(exec, *phi, cells, Curvature())));
    network.train(step <= steps_with_statistics);
    double error = 0;
    for (int update = 0; update < updates_per_step; ++update) {
      const auto loss = mse_loss(exec, estimate_curvature(exec, network, fractions, cells), target);
      if (update == 0) error = std::sqrt(item(exec, loss));
      optimizer.minimize(exec, loss);
    }

    if (step % 50 != 0 && step != last_step) continue;
    Checkpoint checkpoint = make_checkpoint(exec, network, optimizer);
    checkpoint.tensors["phi"] = tensor_state(exec, *phi);
    write_checkpoint(path, checkpoint, ranks);
    write_vtk<double>(exec, path + ".vtkhdf", {{"phi", *phi}, {"fraction", fractions}});
    if (ranks.rank() == 0) {
      std::printf("step %4ld: %ld cells in the band, RMS error of the curvature %.4f\n",
                  static_cast<long>(step), static_cast<long>(phi->coords().global_rows(exec)),
                  error);
    }
  }
  const bool is_better = report_errors(exec, ranks, network);
  if (ranks.rank() == 0)
    std::printf("On fractions, the network is %s\n",
                is_better ? "better on every shape" : "not yet better");
}

int run(int argc, char** argv, const Communicator& ranks) {
  const std::int64_t last_step = argc == 3 ? std::atol(argv[2]) : 0;
  if (last_step < 1) {
    if (ranks.rank() == 0) std::fputs("usage: 04_level_set CHECKPOINT LAST_STEP\n", stderr);
    return 2;
  }
  std::string device = "--kokkos-device-id=" + std::to_string(choose_device(ranks));
  char* settings[] = {argv[0], device.data(), nullptr};
  int count = 2;
  const Kokkos::ScopeGuard kokkos(count, +settings);
  try {
    ranks.together([&] { simulate(Instance(), ranks, argv[1], last_step); });
    return 0;
  } catch (const std::exception& error) {
    if (ranks.rank() == 0) std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace level_set

int main(int argc, char** argv) {
#if defined(LACUNA_ENABLE_MPI)
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const int status = level_set::run(argc, argv, lacuna::make_communicator(MPI_COMM_WORLD));
  MPI_Finalize();
  return status;
#else
  return level_set::run(argc, argv, {});
#endif
}
