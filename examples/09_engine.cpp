// Turns a network into a Model, calibrates that for int8, and runs frames of changing size.
#include <lacuna/lacuna.hpp>

#include <cstdio>

using namespace lacuna;

void deploy(const Kokkos::DefaultExecutionSpace& exec) {
  const SetOptions grid{Domain::bounded({41, 96, 96})};
  nn::CenterPointBackbone<float> backbone;
  backbone.eval();

  // load_onnx() gives a Model too, and save_onnx() would write this one.
  const auto sample = random_tensor<float>(exec, 3000, 5, grid, 0);
  TraceOptions ending;
  ending.has_dense_output = true;
  Calibration calibration(trace(exec, backbone, sample, ending));
  calibration.add_frame(exec, {sample});

  EngineOptions options;
  options.quantization = Quantization::int8;
  Engine<lacuna::half> engine(exec, calibration.result(), options);
  for (const int rows : {3000, 500, 0, 2500}) {
    const auto frame = random_tensor<lacuna::half>(exec, rows, 5, grid, rows);
    const auto& outputs = engine.run(exec, {{frame.coords().coordinates(), frame.features()}});
    std::printf("%4d voxels gave %s\n", rows, nn::to_string(outputs[0].shape).c_str());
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
