#include "space_time/dense_4d.hpp"
#include "space_time/network.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

const SetOptions grid{{Axis::bounded(5), Axis::periodic(4), Axis::bounded(6), Axis::unbounded()},
                      2};

/// Traces a module, passes it through a file, and holds the engine to it on other frames.
Engine<double> checked_engine(nn::Module<double>& module) {
  const Instance exec;
  Dense4D dense(1);
  const auto frame = [&](double density) {
    return dense.to_sparse<double>(dense.input(grid.domain, grid.batch_size, 2, density));
  };
  module.eval();
  Model model = trace(exec, module, frame(0.05));
#if defined(LACUNA_ENABLE_ONNX)
  const Scratch scratch;
  save_onnx(scratch.path("model.onnx"), model);
  model = load_onnx(scratch.path("model.onnx"));
#endif
  CHECK(model.axes() == 4);
  EngineOptions options;
  options.batch_size = grid.batch_size;
  Engine<double> engine(exec, model, options);
  for (const double density : {0.1, 0.08, 0.5}) {
    const auto x = frame(density);
    const auto y = module(exec, x).tensor();
    const auto& output = engine.run(exec, {{x.coords().coordinates(exec), x.features()}}).front();
    CHECK(download(output.cells) == download(y.coords().coordinates(exec)));
    check_close(download(output.values), values_of(y), 1e-12);
  }
  return engine;
}

TEST_CASE("a 4D network goes through a file to the engine") {
  const Instance exec;
  Network4D<double> network;
  Engine<double> engine = checked_engine(network);
  const Matrix<double> features("features", 1, 2);
  CHECK_FAILS(InvalidArgument, "in sample 2",
              engine.run(exec, {{upload_4d({{2, 0, 0, 0, 0}}), features}}));
  CHECK_FAILS(InvalidArgument, "the range of the fourth axis",
              engine.run(exec, {{upload_4d({{0, 0, 0, 0, 1 << 30}}), features}}));
  CHECK_FAILS(InvalidArgument, "4 indices",
              engine.run(exec, {{upload_cells(on_x({0})), features}}));
}

TEST_CASE("the engine runs 4D layers that reach far, have a background or go by sample") {
  nn::ConvConfig4D with_background;
  with_background.background = 0.5;
  nn::Sequential<double> far(nn::SparseConv4D<double>(2, 2, 3, 1, 1),
                             nn::SubMConv4D<double>(2, 2, 3, with_background));
  checked_engine(far);
  nn::Sequential<double> by_sample(nn::SparseConv4D<double>(2, 3, 2, 2),
                                   nn::InstanceNorm<double>(3),
                                   nn::SubMConv4D<double>(3, 2, {1, 1, 1, 3}, with_background));
  checked_engine(by_sample);
}

}  // namespace
}  // namespace lacuna::test
