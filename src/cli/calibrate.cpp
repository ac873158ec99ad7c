#include <lacuna/deploy/calibration.hpp>

#include "cli/output.hpp"
#include "cli/runners.hpp"
#include "cli/runtime.hpp"

#include <cstdio>

namespace lacuna::cli {

void calibrate(const CalibrateArguments& arguments) {
  const Frames frames(arguments.frames, false);
  Output out("calibrate", arguments.out, frames.paths(), Output::Kind::result, arguments.overwrite);

  const KokkosRuntime kokkos({});
  Calibration calibration(frames.model());
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const Frame frame = frames.read(index, detail::ScalarType::f32, {});
    std::vector<SparseTensor<float>> inputs;
    for (std::size_t i = 0; i < frame.size(); ++i) {
      inputs.push_back(float_tensor(frame[i], {frames.grids()[i], batch_size_of(frame)}));
    }
    try {
      calibration.add_frame({}, inputs);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(arguments.frames.onnx + " on " + frame.front().feature_source.path +
                            ": " + error.what());
    }
  }
  out.save([&] { save_onnx(arguments.out, calibration.result(), {{}, arguments.weights}); });
  std::printf("Saved %s, with ranges from %zu frame%s\n", out.name(), frames.size(),
              frames.size() == 1 ? "" : "s");
}

}  // namespace lacuna::cli
