#include <lacuna/deploy/calibration.hpp>

#include "deploy/engine_io.hpp"

#include <numeric>

namespace lacuna::test {
namespace {

constexpr int rows = 300;
const SetOptions line{Domain::bounded({rows, 1, 1})};

/// Multiplies each channel by its factor, through the middle one of three taps.
OnnxModel::Initializer scaling(const Values& factors) {
  const std::size_t channels = factors.size();
  const auto extent = static_cast<std::int64_t>(channels);
  Values weights(3 * channels * channels);
  for (std::size_t c = 0; c < channels; ++c) weights[(3 * c + 1) * channels + c] = factors[c];
  return {{extent, 3, 1, 1, extent}, weights};
}

/// The factors are those of the last channel. The second layer has a ReLU.
OnnxModel two_layers(int channels, double first, double second) {
  Values factors(channels, 1);
  OnnxModel model{
      {{"SparseConvolution", {"0", "a"}, "1", {{"subm", 1}}},
       {"SparseConvolution", {"1", "b"}, "2", {{"subm", 1}, {"activation", std::string("ReLU")}}}},
      {},
      {"2"}};
  factors.back() = first;
  model.initializers["a"] = scaling(factors);
  factors.back() = second;
  model.initializers["b"] = scaling(factors);
  return model;
}

/// Ones, but for the last channel of the last row.
template <class T = half>
SparseTensor<T> frame(int channels, double last) {
  std::vector<std::int32_t> xs(rows);
  std::iota(xs.begin(), xs.end(), 0);
  Values values(std::size_t{rows} * channels, 1);
  values.back() = last;
  return make_tensor<T>(on_x(xs), values, line, channels);
}

double last_of(Engine<half>& engine, const SparseTensor<half>& x) {
  return download(engine.run(Instance(), inputs_of(x))[0].values).back();
}

}  // namespace

TEST_CASE("every kernel notices one value that overflows float16") {
  for (const Kernel kernel : available_kernels<half>(Instance())) {
    if (kernel == Kernel::wgmma_sparse) continue;
    for (const int channels : {1, 5, 16, 67, 128}) {
      CAPTURE(to_string(kernel), channels);
      EngineOptions options{{line.domain}};
      options.kernel = kernel;
      Engine<half> engine(Instance(), load(two_layers(channels, 2, -0.5).bytes()), options);
      // As the first frame, and again in a warm engine.
      for (int pass = 0; pass < 2; ++pass) {
        CHECK_FAILS(InvalidArgument, "node 'n1' (SparseConvolution) overflows float16",
                    last_of(engine, frame(channels, 32768)));
        CHECK_FAILS(InvalidArgument, "Engine<float>", last_of(engine, frame(channels, -32768)));
        CHECK(last_of(engine, frame(channels, -32752)) == 32752);  // by way of -65504
      }
      CHECK(engine.warm_ups() == 1);
    }
  }
}

TEST_CASE("an overflow is refused although a later ReLU makes it finite") {
  // relu(50000 - x / 2) of x = 80000 is 10000, and of an infinity 0.
  OnnxModel model{
      {{"SparseConvolution", {"0", "a"}, "1", {{"subm", 1}}},
       {"SparseConvolution", {"1", "b", "c"}, "2", {{"subm", 1}}},
       {"Relu", {"2"}, "3"}},
      {{"a", {{1, 1, 1, 1, 1}, {2}}}, {"b", {{1, 1, 1, 1, 1}, {-0.5}}}, {"c", {{1}, {49984}}}},
      {"3"}};
  CHECK(run_once(load(model.bytes()), frame<float>(1, 40000))[0].back() == 9984);
  CHECK_FAILS(InvalidArgument, "'n1' (SparseConvolution) overflows",
              run_once(load(model.bytes()), frame(1, 40000)));
  model.nodes[0] = {"Add", {"0", "0"}, "1"};
  CHECK_FAILS(InvalidArgument, "'n1' (Add) overflows",
              run_once(load(model.bytes()), frame(1, 40000)));
  // This one overflowed on its way to the engine.
  model.nodes[0] = {"Relu", {"0"}, "1"};
  CHECK_FAILS(InvalidArgument, "input '0' has a value that is not finite",
              run_once(load(model.bytes()), frame(1, -80000)));
}

TEST_CASE("a sum that its own ReLU brings back into range is no overflow") {
  CHECK(run_once(load(two_layers(5, 1, -100).bytes()), frame(5, 40000))[0].back() == 0);
}

TEST_CASE("int8 hides no overflow of the layers that stay in float16") {
  const int channels = GENERATE(5, 32);
  const auto engine_for = [&](double first, double second) {
    Calibration calibration(load(two_layers(channels, first, second).bytes()));
    calibration.add_frame(Instance(), {frame<float>(channels, 1000)});
    return Engine<half>(Instance(), calibration.result(),
                        {{line.domain}, {}, 1, Quantization::int8});
  };
  Engine<half> before = engine_for(100, 0.125);
  CHECK_FAILS(InvalidArgument, "'n1' (SparseConvolution) overflows",
              last_of(before, frame(channels, 1000)));
  Engine<half> after = engine_for(1, 100);
  CHECK_FAILS(InvalidArgument, "'n2' (SparseConvolution) overflows",
              last_of(after, frame(channels, 1000)));
  CHECK(std::abs(last_of(after, frame(channels, 500)) - 50000) < 1e5 / 127);
}

}  // namespace lacuna::test
