#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

using Names = std::vector<std::string>;

struct Gated : nn::Module<double> {
  nn::SubMConv3D<double>& conv = add("conv", nn::SubMConv3D<double>(2, 4));
  nn::Sequential<double>& gate =
      add("gate", nn::Sequential<double>(nn::BatchNorm<double>(4), nn::Dropout<double>(),
                                         nn::Sigmoid<double>()));
  Value gain = add_parameter("gain", {4}, {1, 0.5});

  Value forward(const Instance& exec, const Value& x) override {
    const Value y = conv(exec, x);
    return scale_by(exec, y * gate(exec, y), gain, Total::channel_sums);
  }
};

Names names_of(const std::vector<nn::Parameter<double>>& parameters) {
  Names names;
  for (const auto& parameter : parameters)
    names.push_back(parameter.name + nn::to_string(parameter.shape));
  return names;
}

}  // namespace

TEST_CASE("a module of the user's names its parts as PyTorch does") {
  Gated made;
  Gated net = std::move(made);
  CHECK(names_of(net.parameters()) == Names{"gain(4)", "conv.weight(4, 3, 3, 3, 2)", "conv.bias(4)",
                                            "gate.0.weight(4)", "gate.0.bias(4)"});
  CHECK(names_of(net.buffers()) == Names{"gate.0.running_mean(4)", "gate.0.running_var(4)"});
  CHECK(net.parameter_count() == 232);
  CHECK_THAT(net.summary(), mentions("  conv: SubMConv3D(2 -> 4, kernel 3) ") &&
                                mentions(" 220\n") && mentions("\n    1: Dropout(0.50)\n"));
  backward(Instance(), total(Instance(), net(Instance(), padded_tensor<double>(1, 40, 2))));
  for (const auto& parameter : net.parameters()) CHECK(parameter.value.gradient());
  net.gate.append("backbone", nn::make_network<double>({"PillarNetBackbone", {}}));
  CHECK(net.parameters().at(5).name == "gate.backbone.conv1.0.conv1.weight");
  CHECK_FAILS(InvalidArgument, "the name '0'", net.gate.append("0", nn::ReLU<double>()));
  CHECK_FAILS(InvalidArgument, "the name 'a/b'", net.gate.append("a/b", nn::ReLU<double>()));
  CHECK_FAILS(InvalidArgument, "0 channels", nn::Linear<float>(0, 3));
  CHECK_FAILS(InvalidArgument, "3 groups", nn::SubMConv3D<float>(4, 4, 3, {true, 3}));
}

TEST_CASE("a seed fixes the first values and the dropout") {
  const Instance exec;
  const auto x = padded_tensor<double>(1, 40, 2);
  Gated a;
  Gated b;
  CHECK(a.state(exec) != b.state(exec));
  a.reset_parameters(exec, 5);
  b.reset_parameters(exec, 5);
  CHECK(a.state(exec) == b.state(exec));
  const Values weights = a.state(exec).at("conv.weight").values<double>();
  const auto [least, most] = std::minmax_element(weights.begin(), weights.end());
  CHECK(std::max(-*least, *most) <= 1 / std::sqrt(54));
  CHECK(std::min(-*least, *most) > 0.9 / std::sqrt(54));

  const Field first = field_of(a(exec, x).tensor());
  CHECK(field_of(b(exec, x).tensor()) == first);
  CHECK(field_of(a(exec, x).tensor()) != first);
  a.eval();
  CHECK(!a.gate[1].is_training());
  const nn::State before = a.state(exec);
  CHECK(field_of(a(exec, x).tensor()) == field_of(a(exec, x).tensor()));
  CHECK(a.state(exec) == before);
}

TEST_CASE("a transposed layer starts within the bound that its outputs give") {
  nn::SparseConvTransposed3D<double> layer(4, 200, 2, 2, 0, {true, 2});
  layer.reset_parameters(Instance(), 1);
  for (const auto& [name, array] : layer.state(Instance())) {
    const Values values = array.values<double>();
    const double most = *std::max_element(values.begin(), values.end());
    CHECK(most <= 1 / std::sqrt(100 * 8));
    CHECK(most > 0.9 / std::sqrt(100 * 8));
  }
}

TEST_CASE("a state that does not fit changes nothing") {
  const Instance exec;
  Gated net;
  const nn::State own = net.state(exec);
  const nn::State other = Gated().state(exec);
  const auto load_with = [&](const std::string& name, const std::optional<nn::Array>& array) {
    nn::State state = other;
    state.erase(name);
    if (array) state[name] = *array;
    net.load_state(exec, state);
  };
  CHECK_FAILS(InvalidArgument, "'gate.0.running_var' is missing",
              load_with("gate.0.running_var", {}));
  CHECK_FAILS(InvalidArgument, "'gain' has shape (3), expected (4)",
              load_with("gain", nn::Array(Values(3))));
  CHECK_FAILS(InvalidArgument, "'gain' has the wrong type",
              load_with("gain", nn::Array(std::vector<int>(4))));
  CHECK_FAILS(InvalidArgument, "'more' is not expected", load_with("more", nn::Array()));
  CHECK(net.state(exec) == own);
  net.load_state(exec, other);
  CHECK(net.state(exec) == other);
}

TEST_CASE("layers run the operations that they are named for") {
  using T = double;
  const Instance exec;
  const auto x = padded_tensor<T>(1, 60, 4, {Domain::bounded(6), 2});
  const Geometry down = Geometry::strided(3, 2, 1);
  const auto check = [&](nn::Module<T>&& layer, const SparseTensor<T>& expected) {
    INFO(layer.description());
    CHECK(field_of(layer(exec, x).tensor()) == field_of(expected));
  };
  const auto normed = [&](const Norm& norm) {
    return normalize(exec, x, norm, norm_statistics(exec, x, norm));
  };
  check(nn::InstanceNorm<T>(4), normed(Norm::instance()));
  check(nn::GroupNorm<T>(2, 4), normed(Norm::group(2)));
  check(nn::RowGroupNorm<T>(2, 4), normed(Norm::row_group(2)));
  check(nn::LayerNorm<T>(4), normed(Norm::layer()));
  check(nn::RMSNorm<T>(4), normed(Norm::rms()));
  check(nn::BatchNorm<T>(4), normed(Norm::batch()));
  check(nn::BatchNorm<T>(4, {1e-5, 0.1, true, true}), normed(Norm::instance()));
  check(nn::LeakyReLU<T>(0.3), activate(exec, x, Activation::leaky_relu(0.3)));
  check(nn::GELU<T>(), activate(exec, x, Activation::gelu()));
  check(nn::MaxPool3D<T>(down), max_pool(exec, x, down));
  check(nn::SumPool3D<T>(down), sum_pool(exec, x, down));
  check(nn::Downsample<T>(2), downsample(exec, x, 2));
  check(nn::Upsample<T>(2, Interpolation::trilinear),
        upsample(exec, x, 2, Interpolation::trilinear));
  check(nn::GlobalSumPool<T>(), global_sum_pool(exec, x));
  check(nn::GlobalMaxPool<T>(), global_max_pool(exec, x));
  check(nn::Sequential<T>(nn::AvgPool3D<T>(down), nn::SumPool3D<T>(Geometry::strided(1, 1)),
                          nn::Unpool3D<T>()),
        unpool(exec, average_pool(exec, x, down), down, x.coords()));

  const auto check_conv = [&](nn::Convolution<T>&& layer, const Geometry& geometry, int groups) {
    const nn::State state = layer.state(exec);
    const Index3 k = geometry.kernel();
    ConvOptions<T> options;
    options.groups = groups;
    options.bias = upload<Vector<T>>(state.at("bias").values<T>(), 6);
    const auto weights =
        upload<Weights<T>>(state.at("weight").values<T>(), 6, k[0], k[1], k[2], 4 / groups);
    check(std::move(layer), convolve(exec, x, weights, geometry, options));
  };
  check_conv(nn::Linear<T>(4, 6), Geometry::submanifold(1), 1);
  check_conv(nn::SubMConv3D<T>(4, 6, {1, 3, 2}, {true, 2, 2}), Geometry::submanifold({1, 3, 2}, 2),
             2);
  check_conv(nn::SparseConv3D<T>(4, 6, 3, 2, 1), down, 1);
  check_conv(nn::SparseConvTransposed3D<T>(4, 6, 3, 2, 1, {true, 1, 1, 1}),
             Geometry::transposed(3, 2, 1, 1), 1);
}

TEMPLATE_TEST_CASE("a batch norm that applies the next ReLU gives what its layers do apart", "",
                   double, half) {
  using T = TestType;
  using Value = Variable<T>;
  const Instance exec;
  for (const int channels : {5, 16}) {
    const Value x = Value::leaf(exec, padded_tensor<T>(1, 300, channels, {Domain::bounded(8), 2}));
    const Value upstream(exec, padded_like<T>(2, x.coords(), channels));
    nn::ResidualBlock<T> block(channels, channels);
    for (const auto& parameter : block.parameters())
      fill_random(exec, parameter.value.features(), 3);
    Value apart = x;
    for (std::size_t i = 0; i < block.size(); ++i) apart = block[i](exec, apart);
    apart = activate(exec, apart + x, Activation::relu());
    const Value fused = block(exec, x);
    CHECK(field_of(fused.tensor()) == field_of(apart.tensor()));

    const auto check_gradient = [&](const auto& leaf) {
      const auto of = [&](const Value& y) {
        return gradients(exec, y, std::vector{leaf}, Tape::keep, upstream).front().tensor();
      };
      check_field(of(fused), field_of(of(apart)));
    };
    check_gradient(x);
    for (const auto& parameter : block.parameters()) check_gradient(parameter.value);
  }
}

TEST_CASE("an inverse layer finds its way back without a key") {
  const Instance exec;
  nn::Sequential<float> net(nn::SparseConv3D<float>(1, 1, 2, 2, 0, nn::no_bias),
                            nn::SparseInverseConv3D<float>(1, 1, 2, nn::no_bias));
  const nn::Array ones(Values(8, 1), {1, 2, 2, 2, 1});
  net.load_state(exec, {{"0.weight", ones}, {"1.weight", ones}});
  const auto x = make_tensor(on_x({0, 1, 5}), {1, 2, 4}, {Domain::bounded(8)});
  const auto y = net(exec, x);
  CHECK(same_coords(y.coords(), x.coords()));
  CHECK(values_of(y.tensor()) == Values{3, 3, 4});
  CHECK_FAILS(InvalidArgument, "no strided layer made", net[1](exec, x));
  CHECK_FAILS(InvalidArgument, "kernel size (3, 3, 3)",
              net[1](exec, max_pool(exec, x, Geometry::strided(3, 2))));
}

}  // namespace lacuna::test
