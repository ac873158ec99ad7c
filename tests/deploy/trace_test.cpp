// What a trace accepts and refuses, and models whose inputs are not one 3D tensor.

#include <lacuna/deploy/trace.hpp>

#include "deploy/engine_io.hpp"
#include "support/conv_case.hpp"

namespace lacuna::test {
namespace {

using Value = Variable<float>;
using Inputs = std::vector<Value>;

const Domain grid = Domain::bounded({7, 8, 9});

SparseTensor<float> random_input(std::uint32_t seed, int rows = 200, std::int32_t batch_size = 1) {
  return random_tensor<float>(Instance(), rows, 4, {grid, batch_size}, seed);
}

/// A module made of one function, in evaluation mode.
class Scripted : public nn::MultiModule<float> {
 public:
  using Function = std::function<Value(Scripted&, const Inputs&)>;
  explicit Scripted(Function function) : function_(std::move(function)) { eval(); }
  Inputs forward_many(const Instance& /*exec*/, const Inputs& x) override {
    return {function_(*this, x)};
  }

  nn::SubMConv3D<float>& conv = add("conv", nn::SubMConv3D<float>(4, 4));
  nn::SparseConv3D<float>& down = add("down", nn::SparseConv3D<float>(4, 4, 3, 2, 1));
  nn::SparseInverseConv3D<float>& up = add("up", nn::SparseInverseConv3D<float>(4, 4, 3));

 private:
  Function function_;
};

Model through_a_file(const Model& model) {
  const Scratch directory;
  save_onnx(directory.path("model.onnx"), model);
  return load_onnx(directory.path("model.onnx"));
}

std::string refusal(const Scripted::Function& function) {
  Scripted module(function);
  return error_of<InvalidArgument>([&] { trace(Instance(), module, random_input(1)); });
}

}  // namespace

TEST_CASE("a trace refuses values that it cannot make again, and names their cause") {
  const Instance exec;
  const auto other = random_input(2);
  CHECK_THAT(refusal([&](Scripted&, const Inputs& x) { return x[0] + Value(exec, other); }),
             mentions("do not come from its inputs") || mentions("does not come from its inputs"));
  CHECK_THAT(
      refusal([&](Scripted& own, const Inputs& x) {
        return own.conv.onto(exec, x[0], other.coords());
      }),
      mentions("a set of cells that does not come from its inputs") && mentions("layer 'conv'"));
  CHECK_THAT(refusal([&](Scripted&, const Inputs& x) {
               const auto y = scale(exec, x[0].tensor(), 2);
               return Value(exec, x[0].tensor().with_features(y.features()));
             }),
             mentions("a kernel of your own"));
  CHECK_THAT(refusal([&](Scripted&, const Inputs& x) {
               const auto rule = [](const Instance&, const Value& upstream, InputGradients<>& to) {
                 to.set(0, upstream);
               };
               return record(exec, "straight_through", x[0].tensor(), {x[0]}, rule);
             }),
             mentions("'straight_through'"));
  CHECK_THAT(refusal([&](Scripted&, const Inputs& x) {
               const std::vector<int> all(x[0].coords().capacity(), 1);
               return prune(exec, x[0], upload<Vector<std::uint8_t>>(all, all.size()));
             }),
             mentions("give the mask as a tensor"));
}

TEST_CASE("a trace refuses a module whose operations depend on its input") {
  const Instance exec;
  const Scripted::Function by_rows = [&](Scripted&, const Inputs& x) {
    return x[0] * (1.0 / x[0].coords().rows(exec));
  };
  const Scripted::Function by_value = [&](Scripted&, const Inputs& x) {
    return x[0] * item(exec, total(exec, x[0]));
  };
  const Scripted::Function by_writing = [&](Scripted&, const Inputs& x) {
    const Value y = x[0] * 2.0;
    Kokkos::deep_copy(Kokkos::subview(y.features(), 0, 0), 5.0F);
    return y;
  };
  const Scripted::Function by_samples = [&](Scripted&, const Inputs& x) {
    return x[0] * (1.0 / x[0].coords().batch_size());
  };
  Scripted counting(by_rows);
  for (const auto& example :
       {random_input(1, 1), make_row_tensor(exec, random_input(1).features())}) {
    CHECK_FAILS(InvalidArgument, "do not give its results", trace(exec, counting, example));
  }
  for (const auto& function : {by_rows, by_samples, by_value, by_writing}) {
    CHECK_THAT(refusal(function), mentions("do not give its results on another input"));
  }
}

TEST_CASE("a trace refuses a branch that every input it tries takes alike") {
  const Instance exec;
  CHECK_THAT(refusal([&](Scripted&, const Inputs& x) {
               return x[0].coords().rows(exec) > 100000 ? x[0] : x[0] * 2.0;
             }),
             mentions("calls rows()"));
  CHECK_THAT(refusal([&](Scripted&, const Inputs& x) {
               return x[0].coords().batch_size() > 100 ? x[0] : x[0] * 2.0;
             }),
             mentions("calls batch_size()"));
  CHECK_THAT(refusal([&](Scripted&, const Inputs& x) {
               return item(exec, total(exec, x[0])) > 1e9 ? x[0] : x[0] * 2.0;
             }),
             mentions("calls item()"));
}

TEST_CASE("sets that are one only in the example stay apart in the model") {
  const Instance exec;
  Scripted module([&](Scripted& own, const Inputs& x) {
    const Value inside = crop(exec, x[0], 0, {4, 8, 9});
    return own.up(exec, own.down(exec, inside)) + own.conv(exec, x[0]);
  });
  const auto frame = random_input(3);
  const Model model =
      through_a_file(trace(exec, module, crop(exec, random_input(4), 0, {4, 8, 9})));
  check_near(run_once(model, frame)[0], values_of(module(exec, frame).tensor()), 1e-6);
}

TEST_CASE("layers that run within NoGradient are folded and quantised like any others") {
  const Instance exec;
  nn::Sequential<float> backbone(nn::ConvBlock<float>(4, 16), nn::ConvBlock<float>(16, 16));
  backbone.eval();
  Scripted module([&](Scripted&, const Inputs& x) {
    const NoGradient frozen;
    return backbone(exec, x[0]);
  });
  const auto x = random_input(1);
  Calibration calibration(trace(exec, module, x));
  calibration.add_frame(exec, {x});
  CHECK(calibration.result().has_ranges());
  CHECK_THAT(calibration.result().summary(), !mentions("Normalize"));
}

TEST_CASE("a classifier that was traced on one sample runs on a batch") {
  const Instance exec;
  nn::ResNet<float> network({4, 3, {8, 8}, 1});
  CHECK_FAILS(InvalidArgument, "call eval() first", trace(exec, network, random_input(1)));
  network(exec, random_input(5, 100, 2));
  network.eval();
  EngineOptions options;
  options.batch_size = 3;
  Engine<float> engine(exec, through_a_file(trace(exec, network, random_input(1))), options);
  for (const int rows : {150, 90, 160}) {
    const auto x = random_input(rows, rows, 3);
    const auto& output = engine.run(exec, inputs_of(x))[0];
    CHECK(output.shape == std::vector<std::int64_t>{3, 3});
    check_near(download(output.values), values_of(network(exec, x).tensor()), 1e-5);
  }
  CHECK(engine.has_graph() == (std::string(Instance::name()) == "Cuda"));

  // A batch index becomes an address in pooling.
  const auto cells = upload_cells({{0, 1, 1, 1}, {1 << 28, 1, 1, 1}});
  CHECK_FAILS(InvalidArgument, "too large a batch index",
              engine.run(exec, {{cells, Matrix<float>("features", 2, 4)}}));
}

TEST_CASE("inputs that share their cells in the example must do so in every frame") {
  const Instance exec;
  Scripted module([&](Scripted& own, const Inputs& x) { return own.conv(exec, x[0]) * x[1]; });
  const auto example = random_input(1);
  const Model model = through_a_file(trace(exec, module, {example, scale(exec, example, 2)}));
  CHECK(model.inputs()[1].cells_of == 0);
  Engine<float> engine(exec, model);
  const auto a = random_input(2);
  const auto b = activate(exec, a, Activation::tanh());
  check_near(download(engine.run(exec, {inputs_of(a)[0], inputs_of(b)[0]})[0].values),
             values_of(module(exec, {a, b})[0].tensor()), 1e-6);
  for (const int rows : {200, 199}) {
    const auto other = random_input(3, rows);
    CHECK_FAILS(InvalidArgument, "has other coordinates than input '0'",
                engine.run(exec, {inputs_of(a)[0], inputs_of(other)[0]}));
  }
}

TEST_CASE("a model can take points") {
  const Instance exec;
  Scripted module([&](Scripted& own, const Inputs& x) {
    const auto cloud = point_cloud(exec, x[0], VoxelGrid{{0.3, 0.3, 0.3}});
    const Value voxels = own.conv(exec, voxelize(exec, x[0], cloud));
    return devoxelize(exec, voxels, cloud, Interpolation::trilinear) + x[0];
  });
  const auto points = [&](int count) {
    return make_row_tensor(exec, random_input(count, count).features());
  };
  const Model model = through_a_file(trace(exec, module, points(50)));
  CHECK(model.inputs()[0].is_list);
  Engine<float> engine(exec, model);
  for (const int count : {300, 7}) {
    const auto x = points(count);
    check_near(download(engine.run(exec, {EngineInput<float>(x.features())})[0].values),
               values_of(module(exec, x).tensor()), 1e-6);
  }
}

TEST_CASE("a 4D network survives a file, and an engine takes and gives five columns") {
  const Instance exec;
  nn::Sequential<double> network(nn::SubMConv4D<double>(2, 4), nn::GroupNorm<double>(2, 4),
                                 nn::SparseConv4D<double>(4, 3, 3, 2, 1), nn::Linear<double>(3, 2));
  network.eval();
  const SetOptions set{{Axis::bounded(5), Axis::periodic(4), Axis::bounded(6), Axis::bounded(7)},
                       2};
  const Model model =
      through_a_file(trace(exec, network, random_tensor<double>(exec, 40, 2, set, 1)));
  CHECK(model.axes() == 4);
  EngineOptions options;
  options.batch_size = 2;
  Engine<double> engine(exec, model, options);
  for (const int rows : {200, 170}) {
    const auto x = random_tensor<double>(exec, rows, 2, set, rows);
    const auto y = network(exec, x).tensor();
    const auto& output = engine.run(exec, {{x.coords().coordinates(exec), x.features()}})[0];
    CHECK(download(output.cells) == download(y.coords().coordinates(exec)));
    check_near(download(output.values), values_of(y), 1e-12);
  }
  const Matrix<double> one_row("features", 1, 2);
  CHECK_FAILS(
      InvalidArgument, "outside the domain",
      engine.run(exec, {{upload<Matrix<std::int32_t>>(Values{0, 1, 1, 1, 7}, 1, 5), one_row}}));
  CHECK_FAILS(InvalidArgument, "expected up to 2^30 of 5",
              engine.run(exec, {{upload_cells(on_x({1})), one_row}}));
}

}  // namespace lacuna::test
