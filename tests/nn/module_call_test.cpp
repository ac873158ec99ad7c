// The ways into a module, and what its errors say.

#include "core/call_name.hpp"
#include "support/fields.hpp"

namespace lacuna::test {
namespace {

struct SumAndDifference : nn::MultiModule<float> {
  Values forward_many(const Instance& /*exec*/, const Values& inputs) override {
    return {inputs.front() + inputs.back(), inputs.front() - inputs.back()};
  }
};

struct Product : nn::MultiModule<float> {
  Values forward_many(const Instance& /*exec*/, const Values& inputs) override {
    return {inputs.front() * inputs.back()};
  }
};

template <class T>
struct Gain : nn::Module<T> {
  using Master = typename nn::Module<T>::Master;
  Master gain = this->add_parameter("gain", {1}, {3, 0});
  Master last_mean = this->add_buffer("last_mean", {1});

  Variable<T> forward(const Instance& exec, const Variable<T>& x) override {
    this->assign(exec, last_mean, total(exec, x.tensor(), Total::channel_means));
    return scale_by(exec, x, gain, Total::channel_sums);
  }
};

struct OwnError : Error {
  using Error::Error;
};

template <class Body>
nn::Function<float> step(const Body& body) {
  return {"Step", body};
}

}  // namespace

TEST_CASE("a module takes several inputs and gives several outputs") {
  const Instance exec;
  const auto a = make_tensor(on_x({0, 1}), {5, 7});
  const auto b = make_tensor(on_x({1, 2}), {1, 2});
  SumAndDifference both;
  const auto outputs = both(exec, {a, b});
  REQUIRE(outputs.size() == 2);
  CHECK(values_of(outputs[0].tensor()) == Values{5, 8, 2});
  CHECK(values_of(outputs[1].tensor()) == Values{5, 6, -2});
  CHECK(values_of(both(exec, std::vector{b, a})[1].tensor()) == Values{-6, 2, -5});

  const auto x = Variable<float>::leaf(exec, a);
  const auto y = Variable<float>::leaf(exec, b);
  const auto recorded = both(exec, {x, y});
  backward(exec, total(exec, recorded[0] * recorded[1]));
  CHECK(values_of(x.gradient().value()) == Values{10, 14});
  CHECK(values_of(y.gradient().value()) == Values{-2, -4});

  CHECK(both(exec, {x}).size() == 2);
  CHECK(both(exec, {a}).size() == 2);
  CHECK_FAILS(InvalidArgument, "got 2 outputs, expected one", both(exec, x));
}

TEST_CASE("lists of one and single values suit either kind of module") {
  const Instance exec;
  const auto x = make_tensor(on_x({0, 1}), {-2, 3});
  CHECK(values_of(nn::Sequential<float>(Product())(exec, x).tensor()) == Values{4, 9});
  nn::ReLU<float> relu;
  CHECK(values_of(relu(exec, {x}).at(0).tensor()) == Values{0, 3});
  CHECK(values_of(relu(exec, {exec, x}).tensor()) == Values{0, 3});
  CHECK_FAILS(InvalidArgument, "got 2 inputs, expected one", relu(exec, {x, x}));
  CHECK_FAILS(InvalidArgument, "got 0 inputs", relu(exec, nn::ReLU<float>::Values()));
}

TEMPLATE_TEST_CASE("a module has parameters and buffers of its own", "", double, half) {
  const Instance exec;
  Gain<TestType> layer;
  const auto y = layer(exec, make_tensor<TestType>(on_x({0, 1}), {1, 4}));
  CHECK(values_of(y.tensor()) == Values{3, 12});
  backward(exec, total(exec, y));
  CHECK(values_of(layer.gain.gradient().value()) == Values{5});
  CHECK(layer.state(exec).at("last_mean").template values<double>() == Values{2.5});
  CHECK_FAILS(InvalidArgument, "got 1 rows of 2 channels, expected 1 of 1",
              layer(exec, make_tensor<TestType>(on_x({0}), {1, 4}, {}, 2)));
}

TEST_CASE("every kind of convolution goes onto a given set") {
  const Instance exec;
  const auto x = make_tensor(on_x({0, 1, 4}), {1, 2, 4});
  const auto onto = [&](nn::Convolution<float>&& layer, const CoordinateSet<>& target) {
    for (const auto& parameter : layer.parameters())
      Kokkos::deep_copy(parameter.value.features(), parameter.name == "bias" ? 10.0F : 1.0F);
    const auto y = layer.onto(exec, x, target);
    CHECK(same_coords(y.coords(), target));
    return values_of(y.tensor());
  };
  const Cells cells = on_x({2, 0, 9});
  SetOptions coarse;
  coarse.stride = 2;
  SetOptions fine;
  fine.refinement = 2;
  CHECK(onto(nn::Linear<float>(1, 1), make_set(cells)) == Values{10, 11, 10});
  CHECK(onto(nn::SubMConv3D<float>(1, 1), make_set(cells)) == Values{12, 13, 10});
  CHECK(onto(nn::SparseConv3D<float>(1, 1, 2, 2), make_set(cells, coarse)) == Values{14, 13, 10});
  CHECK(onto(nn::SparseConvTransposed3D<float>(1, 1, 2, 2), make_set(cells, fine)) ==
        Values{12, 11, 14});
}

TEST_CASE("an error names the innermost layer, once") {
  const Instance exec;
  const auto x = padded_tensor<float>(1, 20, 3);
  nn::Sequential<float> made;
  auto& encoder = made.append("encoder", nn::Sequential<float>(nn::ReLU<float>()));
  auto& block = encoder.append(nn::ResidualBlock<float>(4, 4));
  nn::Sequential<float> network = std::move(made);
  auto& conv = static_cast<nn::Convolution<float>&>(block[0]);

  const std::string layer = ", in layer 'encoder.1.conv1' (SubMConv3D(4 -> 4, kernel 3, no bias))";
  const std::string message = error_of<InvalidArgument>([&] { network(exec, x); });
  CHECK(message.rfind("lacuna::convolve: ", 0) == 0);
  CHECK(message.substr(message.find(", in layer")) == layer);
  CHECK_FAILS(InvalidArgument, layer, network.forward(exec, {exec, x}));
  CHECK_FAILS(InvalidArgument, layer, conv.forward(exec, {exec, x}));
  CHECK_FAILS(InvalidArgument, layer, conv.onto(exec, x, x.coords()));
  network.fold_batch_norms(exec);
  CHECK_FAILS(InvalidArgument, layer, network(exec, x));

  nn::Sequential<float> rectified(nn::BatchNorm<float>(5), nn::ReLU<float>{});
  CHECK(error_of<InvalidArgument>([&] { rectified(exec, x); }) ==
        "lacuna::normalize: got 3 channels, expected 5, in layer '0' (BatchNorm(5))");
  CHECK(error_of<InvalidArgument>([&] { nn::LayerNorm<float>(5)(exec, x); }) ==
        "lacuna::normalize: got 3 channels, expected 5, in LayerNorm(5)");
  CHECK_FAILS(InvalidArgument, "lacuna::linear: ", nn::Linear<float>(5, 5)(exec, x));
}

TEST_CASE("an error keeps its type on its way out of a layer") {
  const Instance exec;
  const auto x = make_tensor(on_x({0}), {1});
  const auto run = [&](const auto& error) {
    nn::Sequential<float>(step([&](const auto&, const auto&) -> Variable<float> { throw error; }))(
        exec, x);
  };
  CHECK(error_of<OwnError>([&] { run(OwnError("no")); }) == "no, in layer '0' (Step)");
  CHECK(error_of<std::logic_error>([&] { run(std::logic_error("no")); }) == "no");
  std::int64_t needed = 0;
  try {
    run(CapacityExceeded("full", 7));
  } catch (const CapacityExceeded& error) {
    needed = error.needed();
  }
  CHECK(needed == 7);
}

TEST_CASE("a layer that nobody added is named with its caller") {
  nn::Sequential<float> network(
      step([](const auto& exec, const auto& x) { return nn::LayerNorm<float>(5)(exec, x); }));
  CHECK_FAILS(InvalidArgument, "expected 5, in LayerNorm(5), in layer '0' (Step)",
              network(Instance(), make_tensor(on_x({0}), {1})));
}

TEST_CASE("the running layer is known by its path") {
  std::vector<std::string> seen;
  const auto look = [&](const auto& /*exec*/, const auto& x) {
    seen.push_back(detail::current_layer());
    return x;
  };
  nn::Sequential<float> network(step(look));
  network.append("inner", nn::Sequential<float>(step(look)));
  network.append(step([&](const auto& exec, const auto& x) { return step(look)(exec, x); }));
  network(Instance(), make_tensor(on_x({0}), {1}));
  CHECK(seen == std::vector<std::string>{"0", "inner.0", "2"});
  CHECK(detail::current_layer().empty());
}

TEST_CASE("an error names the function that was called, and not its parts") {
  const Instance exec;
  const auto x = make_tensor(on_x({0, 1}), {1, 2}, {Domain::periodic(5)});
  const auto wide = make_tensor(on_x({0}), {1, 2}, {Domain::periodic(5)}, 2);
  const auto other = make_set(on_x({0}), {Domain::periodic(5), 2});
  const Geometry down = Geometry::strided(2, 2);
  CHECK_FAILS(InvalidArgument, "lacuna::max_pool: ", max_pool(exec, x, down));
  CHECK_FAILS(InvalidArgument, "lacuna::sum_pool: ", sum_pool(exec, x, down));
  CHECK_FAILS(InvalidArgument, "lacuna::downsample: ", downsample(exec, x, 2));
  CHECK_FAILS(InvalidArgument, "lacuna::upsample: ", upsample(exec, x, 2, other));
  CHECK_FAILS(InvalidArgument, "lacuna::broadcast: ", broadcast(exec, x, other));
  CHECK_FAILS(InvalidArgument, "lacuna::reindex: ", reindex(exec, x, other));
  CHECK_FAILS(InvalidArgument, "lacuna::top_k: ", top_k(exec, x, wide, 1));
  CHECK_FAILS(InvalidArgument,
              "lacuna::subtract: ", subtract(exec, concatenate(exec, x, wide), wide));
  CHECK_FAILS(InvalidArgument, "lacuna::mse_loss: ", mse_loss(exec, x, wide));
  CHECK_FAILS(InvalidArgument, "lacuna::max_pool: ", nn::MaxPool3D<float>(down)(exec, x));
}

TEST_CASE("a module's children are found by their paths") {
  nn::UNet<float> network({1, 1, {2, 2}, {2}, 1});
  CHECK(network.submodule("down1.1.bn2").description() == "BatchNorm(2)");
  REQUIRE(network.children().size() == 5);
  CHECK(network.children()[1] == &network.submodule("down1"));
  CHECK_FAILS(InvalidArgument, "the path 'down2'", network.submodule("down2"));
}

}  // namespace lacuna::test
