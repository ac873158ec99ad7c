#include "distributed/ranks.hpp"

#include "support/conv_case.hpp"

namespace lacuna::test {
namespace {

/// Random layers between a way down and the way back up. `sums_rows` allows those that do.
template <class T>
nn::Sequential<T> random_network(std::uint32_t seed, int width, bool sums_rows) {
  std::mt19937 random(seed);
  nn::Sequential<T> network;
  const auto append_some = [&] {
    for (int left = pick(random, 1, 3); left > 0; --left) {
      // A norm of two values is little more than a sign, and magnifies rounding without limit.
      const int next = pick(random, 2, 6) * 2;
      nn::ConvConfig config;
      config.dilation = pick(random, 1, 3);
      config.background = pick(random, 0, 3) == 0 ? 0.5 : 0;
      switch (pick(random, 0, sums_rows ? 7 : 4)) {
        case 0:
          network.append(nn::MaxPool3D<T>(Geometry::submanifold(3)));
          break;
        case 1:
          network.append(nn::LayerNorm<T>(width));
          break;
        case 2:
          network.append(nn::Dropout<T>(0.2));
          break;
        case 5:
          network.append(nn::ResidualBlock<T>(width, width));
          break;
        case 6:
          network.append(nn::GroupNorm<T>(2, width));
          break;
        default:
          network.append(nn::SubMConv3D<T>(width, next, {3, pick(random, 1, 3), 3}, config));
          network.append(nn::GELU<T>());
          width = next;
      }
    }
  };
  const int kernel = pick(random, 2, 3);
  append_some();
  network.append(nn::SparseConv3D<T>(width, width, kernel, 2, kernel - 2));
  append_some();
  network.append(nn::SparseInverseConv3D<T>(width, width, kernel));
  append_some();
  if (sums_rows && seed % 2 == 0) network.append(nn::GlobalAvgPool<T>());
  network.append(nn::Linear<T>(width, 3));
  return network;
}

/// All of them as one column, since some are zero but for rounding.
template <class Real>
SparseTensor<Real> joined(const std::vector<nn::Parameter<Real>>& parameters,
                          bool takes_gradients) {
  Values all;
  for (const auto& parameter : parameters) {
    const Values values =
        values_of(takes_gradients ? parameter.value.gradient().value() : parameter.value.tensor());
    all.insert(all.end(), values.begin(), values.end());
  }
  return make_row_tensor(Instance(), upload<Matrix<Real>>(all, all.size(), 1));
}

template <class T>
void check_network(nn::Module<T>& network, const Twins<T>& x, Match match) {
  const Instance exec;
  const auto run = [&](const SparseTensor<T>& input) {
    network.reset_parameters(exec, 1);
    const auto leaf = Variable<T>::leaf(exec, input);
    const auto y = network(exec, leaf);
    backward(exec, y, Tape::release,
             Variable<T>(exec, values_by_cell<T>(y.coords(), y.channels(), 2)));
    return std::tuple(y.tensor(), *leaf.gradient(),
                      convert<T>(exec, joined(network.parameters(), true)),
                      joined(network.buffers(), false));
  };
  const auto whole = run(x.whole);
  const auto part = run(x.part);
  const auto reordered = run(balance(exec, x.whole));
  check_match(std::get<0>(part), std::get<0>(whole), match, &std::get<0>(reordered));
  INFO("a gradient, or a running statistic");
  check_match(std::get<1>(part), std::get<1>(whole), Match::rounding, &std::get<1>(reordered));
  check_match(std::get<2>(part), std::get<2>(whole), Match::rounding, &std::get<2>(reordered));
  check_match(std::get<3>(part), std::get<3>(whole), Match::rounding, &std::get<3>(reordered));
}

}  // namespace

TEMPLATE_TEST_CASE("random networks with no sum over rows have one rank's bits", "[networks]",
                   double, float, half) {
  for (const std::uint32_t seed : {100, 105}) {
    for (const Scene& scene : scenes(seed * sizeof(TestType))) {
      auto network = random_network<TestType>(scene.seed, 4, false);
      CAPTURE(scene.seed, network.summary());
      check_network(network, make_twins<TestType>(scene, 4), Match::bits);
    }
  }
}

TEST_CASE("random networks with statistics agree to rounding", "[networks]") {
  for (const std::uint32_t seed : {200, 205}) {
    for (const Scene& scene : scenes(seed)) {
      auto network = random_network<double>(scene.seed, 4, true);
      CAPTURE(scene.seed, network.summary());
      check_network(network, make_twins<double>(scene, 4), Match::rounding);
    }
  }
}

TEST_CASE("a large mean costs the ranks' variance no accuracy", "[networks]") {
  const Instance exec;
  const auto x = make_twins<double>({}, 4);
  const auto variance_of = [&](const SparseTensor<double>& input) {
    nn::BatchNorm<double> norm(4);
    norm.reset_parameters(exec, 1);
    norm(exec, Variable<double>(exec, input) + 1e6);
    return joined<double>({norm.buffers().at(1)}, false);
  };
  check_match(variance_of(x.part), variance_of(x.whole), Match::rounding);
}

TEST_CASE("a U-Net trains alike, and folded has one rank's bits", "[networks]") {
  const Instance exec;
  const auto x = make_twins<double>({}, 2);
  nn::UNet<double> network({2, 2, {4, 6, 8}, {6, 4}, 1});
  const auto train = [&](const SparseTensor<double>& input) {
    network.reset_parameters(exec, 1);
    nn::SGD optimizer(network.parameters(), {0.01}, 0.9);
    for (int step = 0; step < 3; ++step)
      optimizer.minimize(exec, mse_loss(exec, network(exec, input), Variable(exec, input)));
    return joined(network.parameters(), false);
  };
  const auto alone = train(x.whole);
  check_match(train(x.part), alone, Match::rounding);
  network.fold_batch_norms(exec);
  const NoGradient no_gradient;
  check_match(network(exec, x.part).tensor(), network(exec, x.whole).tensor(), Match::bits);
}

TEST_CASE("second derivatives and shared weights cross ranks", "[networks]") {
  const Instance exec;
  const auto x = make_twins<double>({}, 2);
  nn::SubMConv3D<double> layer(2, 2);
  const auto run = [&](const SparseTensor<double>& input) {
    layer.reset_parameters(exec, 1);
    const auto leaf = Variable<double>::leaf(exec, input);
    const auto y =
        layer(exec, activate(exec, layer(exec, balance(exec, leaf)), Activation::tanh()));
    const auto first =
        gradients(exec, dot(exec, y, y), std::vector{leaf, layer.weight()}, Tape::extend);
    backward(exec, dot(exec, first[0], first[0]) + dot(exec, first[1], first[1]));
    return std::pair(*leaf.gradient(), joined(layer.parameters(), true));
  };
  const auto whole = run(x.whole);
  const auto part = run(x.part);
  check_match(part.first, whole.first, Match::rounding);
  check_match(part.second, whole.second, Match::rounding);
}

TEST_CASE("data parallelism averages the gradients of separate passes", "[networks]") {
  const Instance exec;
  // Together they overflow a bucket, and only the last rank uses the second.
  nn::Sequential<float> network(nn::SubMConv3D<float>(3, 1500), nn::Linear<float>(1500, 2800));
  network.reset_parameters(exec, world().rank());
  nn::broadcast_state(exec, world(), network);
  const auto add_pass = [&](int rank, double weight) {
    const auto x = random_tensor<float>(exec, 3, 3, {Domain::bounded(2)}, rank);
    const auto y = rank + 1 == world().size() ? network(exec, x) : network[0](exec, x);
    backward(exec, dot(exec, y, y) * weight);
  };
  for (int rank = 0; rank < world().size(); ++rank) add_pass(rank, 1.0 / world().size());
  const auto parameters = network.parameters();
  std::vector<SparseTensor<float>> expected;
  expected.reserve(parameters.size());
  for (const auto& parameter : parameters) expected.push_back(parameter.value.gradient().value());
  network.clear_gradients();
  add_pass(world().rank(), 1);
  nn::average_gradients(exec, world(), parameters);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto last_columns = [&](const SparseTensor<float>& x) {
      return channel_range(exec, x, x.channels() - 3, 3);
    };
    check_match(last_columns(parameters[i].value.gradient().value()), last_columns(expected[i]),
                Match::rounding);
  }
}

}  // namespace lacuna::test
