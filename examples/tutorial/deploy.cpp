// Runs the saved model on frames of several sizes. It knows nothing of the class Denoiser.
#include "frame.hpp"

#include <cstdio>

using namespace lacuna;

double rms_error(const float* field, const std::vector<float>& clean) {
  double sum = 0;
  for (std::size_t row = 0; row < clean.size(); ++row) sum += std::pow(field[row] - clean[row], 2);
  return std::sqrt(sum / clean.size());
}

void deploy(const Kokkos::DefaultExecutionSpace& exec) {
  Engine<float> engine(exec, load_onnx("denoiser.onnx"));

  for (const int radius : {20, 8, 14}) {
    const Frame frame = make_frame(radius, /*seed*/ 2000 + radius);
    const auto cells = upload(frame.cells, 4);
    const auto features = upload(frame.noisy, 1);
    const auto& outputs = engine.run(exec, {{cells, features}});

    const auto result = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), outputs[0].values);
    std::printf("%5zu voxels: RMS error %.3f before, %.3f after\n", frame.clean.size(),
                rms_error(frame.noisy.data(), frame.clean), rms_error(result.data(), frame.clean));
  }
  std::printf("warm-ups: %d\n", static_cast<int>(engine.warm_ups()));
}

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    deploy(Kokkos::DefaultExecutionSpace());
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
