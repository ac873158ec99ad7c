#include <lacuna/deploy/trace.hpp>

#include "deploy/engine_io.hpp"

namespace lacuna::test {

TEMPLATE_TEST_CASE("a saved Laplacian keeps the precision of its module", "", double, float) {
  using T = TestType;
  constexpr double h = 0.013;
  const Instance exec;
  nn::ConvConfig config;
  config.has_bias = false;
  nn::SubMConv3D<T> laplacian(1, 1, 3, config);
  Values stencil(27);
  for (const int tap : {4, 10, 12, 14, 16, 22}) stencil[tap] = 1 / (h * h);
  stencil[13] = -6 / (h * h);
  Kokkos::deep_copy(laplacian.weight().features(), upload<Matrix<T>>(stencil, 27, 1));
  laplacian.eval();

  Cells cells;
  for (int i = 0; i < 27; ++i) cells.push_back({0, i / 9, i / 3 % 3, i % 3});
  const auto x = make_tensor<T>(cells, Values(27, 1), {Domain::bounded(3)});
  const Model traced = trace(exec, laplacian, x);
  const Scratch directory;
  save_onnx(directory.path("model.onnx"), traced);
  for (const Model& model : {traced, load_onnx(directory.path("model.onnx"))}) {
    // A corner lacks three of its six neighbours.
    const Values y = run_once(model, x)[0];
    const double roundoff = 6 / (h * h) * 4 * std::numeric_limits<T>::epsilon();
    CHECK(std::abs(y[13]) <= roundoff);
    CHECK(std::abs(y[0] + 3 / (h * h)) <= roundoff);
  }
}

TEST_CASE("a model of doubles keeps the slope of its leaky ReLU") {
  nn::LeakyReLU<double> module(0.1);
  module.eval();
  const auto x = make_tensor<double>(on_x({0}), {-1}, {Domain::bounded(1)});
  const Scratch directory;
  save_onnx(directory.path("model.onnx"), trace(Instance(), module, x));
  CHECK(run_once(load_onnx(directory.path("model.onnx")), x)[0] == Values{-0.1});
}

TEST_CASE("capped voxels of double positions are computed in double") {
  constexpr int points = 1000;
  constexpr double northing = 4821444.3;
  Values positions(points);
  std::vector<int> expected;
  for (int i = 0; i < points; ++i) {
    positions[i] = northing + 0.1 * (i + 0.5);
    expected.insert(expected.end(), {0, i});
  }
  const auto capped = capped_voxels(Instance(), upload<Matrix<double>>(positions, points, 1),
                                    {{0.1}, {northing}, {northing + 100}, points, 1});
  CHECK(download<int>(capped.coordinates) == expected);
}

}  // namespace lacuna::test
