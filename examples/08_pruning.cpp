// Trains a network, prunes it to 2:4, and wins the lost accuracy back under the masks.
#include <lacuna/lacuna.hpp>

#include <cstdio>

using namespace lacuna;

void prune_and_recover(const Kokkos::DefaultExecutionSpace& exec) {
  nn::Sequential<lacuna::half> network(nn::SubMConv3D<lacuna::half>(4, 32),
                                       nn::ReLU<lacuna::half>(),
                                       nn::SubMConv3D<lacuna::half>(32, 32),
                                       nn::ReLU<lacuna::half>(), nn::Linear<lacuna::half>(32, 4));
  network.reset_parameters(exec, 1);
  const auto loss_on = [&](int seed) {
    const Variable x(exec, random_tensor<lacuna::half>(exec, 500, 4, {Domain::bounded(12)}, seed));
    return mse_loss(exec, network(exec, x), average_pool(exec, x, Geometry::submanifold(3)));
  };
  const auto train = [&](int steps) {
    nn::OptimizerConfig config;
    config.learning_rate = 0.005;
    config.schedule = nn::cosine_schedule(steps);
    nn::AdamW optimizer(network.parameters(), config);
    for (int step = 0; step < steps; ++step) optimizer.minimize(exec, loss_on(step));
  };
  const auto error = [&] {
    const NoGradient no_gradient;
    return item(exec, loss_on(1000));
  };

  train(150);
  const double dense = error();
  network.prune_2_4(exec);
  const double pruned = error();
  train(100);
  std::fputs(network.summary().c_str(), stdout);
  std::printf("mean squared error: dense %.4f, pruned %.4f, fine-tuned %.4f\n", dense, pruned,
              error());
  std::puts(error() < 1.1 * dense ? "recovered" : "worse than dense");
}

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    prune_and_recover(Kokkos::DefaultExecutionSpace());
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
