// Trains a network to remove noise from a field, and saves it as a checkpoint and as a model.
#include "frame.hpp"

#include <cstdio>

using namespace lacuna;

// Estimates the field at two resolutions, and lets a gate mix the two estimates in each voxel.
struct Denoiser : nn::Module<float> {
  Module& fine = add("fine", nn::SubMConv3D<float>(1, 16));
  Module& coarse = add("coarse", nn::SubMConv3D<float>(16, 16));
  Module& norm = add("norm", nn::LayerNorm<float>(16));
  Module& gate = add("gate", nn::Linear<float>(16, 16));
  Module& head = add("head", nn::Linear<float>(16, 1));

  Value forward(const Instance& exec, const Value& x) override {
    const Geometry halve = Geometry::strided(/*kernel*/ 2, /*stride*/ 2);
    const Value detail = gelu(fine(exec, x));
    const Value pooled = coarse(exec, average_pool(exec, detail, halve));
    const Value context = unpool(exec, pooled, halve, x.coords());
    const Value share = sigmoid(gate(exec, norm(exec, detail + context)));
    return head(exec, share * detail + (1 - share) * context);
  }
};

struct Example {
  Variable<float> noisy, clean;
};

Example make_example(const Kokkos::DefaultExecutionSpace& exec, unsigned seed) {
  const Frame frame = make_frame(/*radius*/ 8, seed);
  const auto noisy = make_sparse_tensor(exec, upload(frame.cells, 4), upload(frame.noisy, 1));
  const auto clean = make_sparse_tensor(exec, noisy.coords(), upload(frame.clean, 1));
  return {Variable(exec, noisy), Variable(exec, clean)};
}

void train(const Kokkos::DefaultExecutionSpace& exec) {
  Denoiser network;
  network.reset_parameters(exec, /*seed*/ 1);

  const int steps = 600;
  nn::OptimizerConfig config;
  config.learning_rate = 0.02;
  config.schedule = nn::cosine_schedule(steps);
  nn::AdamW optimizer(network.parameters(), config);

  for (int step = 0; step < steps; ++step) {
    const Example example = make_example(exec, step);
    const auto loss = mse_loss(exec, network(exec, example.noisy), example.clean);
    if (step % 150 == 0) std::printf("step %3d: loss %.4f\n", step, item(exec, loss));
    optimizer.minimize(exec, loss);
  }

  network.eval();
  const NoGradient no_gradient;
  const Example unseen = make_example(exec, 1234);
  const auto rms_error = [&](const Variable<float>& field) {
    return item(exec, sqrt(mse_loss(exec, field, unseen.clean)));
  };
  std::printf("RMS error on an unseen field: %.3f before, %.3f after\n", rms_error(unseen.noisy),
              rms_error(network(exec, unseen.noisy)));

  write_checkpoint("denoiser.h5", make_checkpoint(exec, network, optimizer));
  save_onnx("denoiser.onnx", trace(exec, network, unseen.noisy.tensor()));
}

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);  // every Lacuna object must go before this does
  try {
    train(Kokkos::DefaultExecutionSpace());
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
