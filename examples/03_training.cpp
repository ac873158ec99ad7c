// Trains a network of your own to imitate a smoothing filter, on new random voxels at every step.
#include <lacuna/lacuna.hpp>

#include <cstdio>

using namespace lacuna;

struct Smoother : nn::Module<float> {
  Module& body =
      add("body", nn::Sequential<float>(nn::SubMConv3D<float>(2, 16), nn::GELU<float>()));
  Module& head = add("head", nn::Linear<float>(18, 2));

  Value forward(const Instance& exec, const Value& x) override {
    return head(exec, concatenate(exec, x, body(exec, x)));
  }
};

void train(const Kokkos::DefaultExecutionSpace& exec) {
  Smoother network;
  network.reset_parameters(exec, 1);
  std::fputs(network.summary().c_str(), stdout);

  const auto loss_on = [&](int seed) {
    const Variable x(exec, random_tensor<float>(exec, 2000, 2, {Domain::bounded(20)}, seed));
    return mse_loss(exec, network(exec, x), average_pool(exec, x, Geometry::submanifold(3)));
  };
  nn::OptimizerConfig config;
  config.learning_rate = 0.02;
  config.schedule = nn::cosine_schedule(200);
  nn::AdamW optimizer(network.parameters(), config);
  for (int step = 0; step < 200; ++step) optimizer.minimize(exec, loss_on(step));

  const NoGradient no_gradient;
  std::printf("mean squared error on unseen voxels: %.4f\n", item(exec, loss_on(1000)));
}

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    train(Kokkos::DefaultExecutionSpace());
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
