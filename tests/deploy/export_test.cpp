#include <lacuna/deploy/trace.hpp>

#include "deploy/engine_io.hpp"
#include "support/conv_case.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

using Module = nn::Module<float>;
using Value = Variable<float>;

SparseTensor<float> random_input(int channels, Index3 extents, std::uint32_t seed = 1) {
  std::mt19937 random(seed);
  const Cells cells = random_cells(random, 300, 2, 0, extents);
  return make_tensor<float>(cells, draw<half>(random, cells.size() * channels),
                            {Domain::bounded(extents), 2}, channels);
}

/// Traces on one input, saves, loads, and compares with the module on another.
Model check_round_trip(Module& module, int channels, Index3 extents) {
  const Instance exec;
  module.reset_parameters(exec, 5);
  for (int step = 0; step < 3; ++step) module(exec, random_input(channels, extents, 2 + step));
  module.eval();
  const Model traced = trace(exec, module, random_input(channels, extents, 9), {true});
  const auto x = random_input(channels, extents);
  const Values expected = download(to_dense(exec, module(exec, x).tensor()));
  REQUIRE(*std::max_element(expected.begin(), expected.end()) > 0);
  const Values direct = run_once(traced, x)[0];
  check_near(direct, expected, 0x1p-16);

  const Scratch directory;
  const std::string path = directory.path("model.onnx");
  for (const auto pointwise : {PointwiseWeights::spconv, PointwiseWeights::as_shaped}) {
    save_onnx(path, traced, {pointwise});
    CHECK((run_once(load_onnx(path), x)[0] == direct));
  }
  save_onnx(path, traced, {{}, WeightType::float16});
  const Model loaded = load_onnx(path);
  check_near(run_once(loaded, x)[0], expected, 0x1p-7);
  CHECK(loaded.inputs()[0].grid == extents);
  save_onnx(directory.path("again.onnx"), loaded);
  CHECK((read_bytes(directory.path("again.onnx")) == read_bytes(path)));
  return loaded;
}

/// A module made of one function.
class Custom : public Module {
 public:
  using Function = std::function<Value(Custom&, const Value&)>;
  explicit Custom(Function function) : function_(std::move(function)) {}
  Value forward(const Instance& /*exec*/, const Value& x) override { return function_(*this, x); }

  nn::SubMConv3D<float>& conv = add("conv", nn::SubMConv3D<float>(4, 4));
  nn::BatchNorm<float>& norm = add("norm", nn::BatchNorm<float>(4));

 private:
  Function function_;
};

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

TEST_CASE("the ready-made networks give the same results after export and import") {
  nn::CenterPointBackbone<float> centerpoint;
  const std::string summary = check_round_trip(centerpoint, 5, {41, 16, 16}).summary();
  CHECK((count_of(summary, "SparseConvolution") == 21 && count_of(summary, "= Add") == 8));
  nn::PillarNetBackbone<float> pillarnet;
  CHECK(count_of(check_round_trip(pillarnet, 32, {1, 24, 24}).summary(), "SparseConvolution") ==
        19);
  nn::UNet<float> unet({3, 5, {8, 8, 12}, {12, 6}, 1});
  CHECK(count_of(check_round_trip(unet, 3, {9, 10, 11}).summary(), "inverse") == 2);
}

TEST_CASE("norms, activations and convolutions in any order survive export") {
  nn::ConvConfig dilated;
  dilated.dilation = 2;
  dilated.output_padding = 1;
  dilated.groups = 2;
  nn::Sequential<float> layers(nn::BatchNorm<float>(4), nn::LeakyReLU<float>(0.3),
                               nn::SparseConvTransposed3D<float>(4, 6, 3, 2, 1, dilated),
                               nn::ReLU<float>(), nn::BatchNorm<float>(6), nn::Dropout<float>(0.5),
                               nn::SparseConv3D<float>(6, 7, 1),
                               nn::SparseConv3D<float>(7, 8, 5, 2, 1), nn::Linear<float>(8, 3),
                               nn::Sigmoid<float>(), nn::Sigmoid<float>());
  check_round_trip(layers, 4, {7, 8, 9});

  // The norm must not be folded into a convolution whose result has another reader.
  Custom shared([](Custom& own, const Value& x) {
    const Value y = own.conv(Instance(), x);
    RecordedConvOptions<float> options;
    options.residual = own.norm(Instance(), y);
    options.activation = Activation::leaky_relu(0.5);
    return convolve(Instance(), y, own.conv.weight(), own.conv.geometry(), options);
  });
  check_round_trip(shared, 4, {7, 8, 9});
}

TEST_CASE("a pruned network is exported with its zeros") {
  nn::Sequential<float> layers(nn::ConvBlock<float>(16, 32), nn::ResidualBlock<float>(32, 32));
  layers.eval();
  REQUIRE(layers.prune_2_4(Instance()) == 3);
  // As momentum from before the pruning would.
  Kokkos::deep_copy(layers.parameters().front().value.features(), 0.01F);
  const auto x = random_input(16, {7, 8, 9});
  check_near(run_once(trace(Instance(), layers, x), x)[0],
             values_of(layers(Instance(), x).tensor()), 0x1p-16);
  if (available_kernels<half>(Instance()).front() != Kernel::wgmma) return;

  EngineOptions options;
  options.kernel = Kernel::wgmma_sparse;
  const Model model = trace(Instance(), layers, x);
  const auto narrow = convert<half>(Instance(), x);
  check_near(run_once(model, narrow, options)[0], run_once(model, x)[0], 6 * 0x1p-11);
  options.batch_size = 2;
  for (const LayerReport& layer :
       Engine<half>(Instance(), model, options).profile(Instance(), inputs_of(narrow))) {
    CHECK_THAT(layer.kernel, mentions("wgmma_sparse"));
  }
}

TEST_CASE("a weight that overflows the file's type is refused") {
  const Instance exec;
  const auto x = random_input(4, {7, 8, 9});
  nn::Linear<float> huge(4, 4);
  huge.eval();
  Kokkos::deep_copy(huge.weight().features(), 1e6F);
  const Scratch directory;
  CHECK_FAILS(
      FileError, "overflows float16",
      save_onnx(directory.path("model.onnx"), trace(exec, huge, x), {{}, WeightType::float16}));
  CHECK(directory.file_count() == 0);
}

}  // namespace lacuna::test
