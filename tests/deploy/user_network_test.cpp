#include <lacuna/deploy/calibration.hpp>
#include <lacuna/io/onnx.hpp>

#include "support/files.hpp"
#include "support/gated_unet.hpp"

namespace lacuna::test {
namespace {

Model through_onnx(const Model& model) {
  const Scratch directory;
  save_onnx(directory.path("net.onnx"), model);
  return load_onnx(directory.path("net.onnx"));
}

/// Returns the largest error.
template <class T, class Reference>
double check_engine(const Model& model, GatedUNet<Reference>& network, double tolerance,
                    Quantization quantization = Quantization::none) {
  double error = 0;
  for (const int batch_size : {1, 3}) {
    CAPTURE(batch_size);
    EngineOptions options;
    options.batch_size = batch_size;
    options.quantization = quantization;
    Engine<T> engine(Instance(), model, options);
    for (const UNetFrame& frame : unet_frames(batch_size, model.inputs()[1].cells_of.has_value())) {
      CAPTURE(frame.inputs[0].cells.size());
      error = std::max(error, check_heads(run_engine(engine, frame), frame,
                                          run_module(network, frame), tolerance));
    }
    CHECK(engine.warm_ups() == 1);
    CHECK(engine.has_graph() == (std::string(Instance::name()) == "Cuda"));
  }
  return error;
}

}  // namespace

TEMPLATE_TEST_CASE("a user's network runs in an engine from its file", "", double, float) {
  GatedUNet<TestType> network;
  for (const UNetFile& file : UNetFile::all()) {
    CAPTURE(file.is_checkpoint, file.shares_cells);
    const Scratch directory;
    file.save(directory.path("net"), network);
    const Model model = file.load<TestType>(directory.path("net"));
    CHECK(model.inputs().at(1).cells_of.has_value() == file.shares_cells);
    check_engine<TestType>(model, network, unet_tolerance<TestType>);
  }
}

TEST_CASE("a user's network runs in half, and in int8 after calibration") {
  GatedUNet<float> network;
  const Model model = through_onnx(traced_unet(network, true));
  // Ten roundings of a value of 1 to half, and four steps of int8.
  const double in_half = check_engine<half>(model, network, 10 * 0x1p-11);

  Calibration calibration(model);
  // A value beyond its range saturates, so these frames are as dense and as thin as the later ones.
  for (std::uint32_t seed = 11; seed < 19; ++seed) {
    calibration.add_frame(Instance(), UNetFrame(seed, 400, 1, true).tensors<float>());
    if (seed < 14)
      calibration.add_frame(Instance(), UNetFrame(seed, 400, 2, true).tensors<float>());
  }
  const double in_int8 = check_engine<half>(through_onnx(calibration.result()), network, 4.0 / 127,
                                            Quantization::int8);
  CHECK(in_int8 > 2 * in_half);
}

}  // namespace lacuna::test
