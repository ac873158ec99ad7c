#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

double relative_error(const Values& got, const Values& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(got.at(i) - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

/// A linear layer from one channel to two, on rows that repeat the values 1 and -1/2.
struct Problem {
  static constexpr double inputs[] = {1, -0.5};
  static constexpr double weights[] = {0.5, -0.25};
  nn::Linear<half> layer{1, 2, nn::no_bias};
  SparseTensor<half> x;

  explicit Problem(int rows) : x(make_row_tensor(Instance(), Matrix<half>("x", rows, 1))) {
    Values values(rows);
    for (int row = 0; row < rows; ++row) values[row] = inputs[row % 2];
    Kokkos::deep_copy(x.features(), upload<Matrix<half>>(values, rows, 1));
    layer.load_state(Instance(), {{"weight", nn::Array(Values{weights[0], weights[1]}, {2, 1})}});
  }

  [[nodiscard]] Values gradient() const { return values_of(layer.weight().gradient().value()); }
  /// Of the mean square of the output.
  static Values square_gradient(double factor = 1) {
    return {factor * 0.625 * weights[0], factor * 0.625 * weights[1]};
  }
};

// Two roundings to half.
constexpr double tolerance = 0x1p-10;

}  // namespace

TEST_CASE("the default optimiser follows a mean loss over many half rows") {
  const Instance exec;
  for (const int rows : {20, 20'000, 600'000}) {
    Problem problem(rows);
    nn::SGD optimizer(problem.layer.parameters(), {1});
    std::vector<int> classes(rows);
    for (int row = 0; row < rows; ++row) classes[row] = row % 2;
    const auto labels = upload<Vector<std::int32_t>>(classes, rows);
    const auto report =
        optimizer.minimize(exec, cross_entropy(exec, problem.layer(exec, problem.x), labels));
    double slope = 0;  // each row's own class leads by 0.75 |x|
    for (const double x : Problem::inputs)
      slope += std::abs(x) / (1 + std::exp(0.75 * std::abs(x))) / 2;
    const Values after = download(problem.layer.weight().features());
    CAPTURE(rows);
    CHECK(!report.was_skipped);
    CHECK(relative_error({after[0] - Problem::weights[0], after[1] - Problem::weights[1]},
                         {slope, -slope}) < tolerance);
  }
}

TEST_CASE("backward through half values is right for a loss of any size") {
  const Instance exec;
  for (const auto& [rows, factor] : {std::pair{600'000, 1.0}, {1000, 0x1p-40}, {1000, 0x1p30}}) {
    Problem problem(rows);
    const auto loss = [&, weight = factor] {
      const auto y = problem.layer(exec, problem.x);
      return weight * dot(exec, y, y, Total::mean);
    };
    CAPTURE(rows, factor);
    CHECK(relative_error(values_of(gradient(exec, loss(), problem.layer.weight()).tensor()),
                         Problem::square_gradient(factor)) < tolerance);
    backward(exec, loss());
    const auto second = loss();
    backward(exec, second);
    CHECK(relative_error(problem.gradient(), Problem::square_gradient(2 * factor)) < tolerance);
    CHECK_FAILS(InvalidArgument, "freed by an earlier pass", backward(exec, second));
    nn::SGD optimizer(problem.layer.parameters(), {0});
    CHECK(relative_error({optimizer.step(exec).gradient_norm},
                         {2 * factor * 0.625 * std::hypot(0.5, 0.25)}) < tolerance);
  }
}

TEST_CASE("a deep half network has the gradient of a float one under a small loss") {
  const Instance exec;
  const auto x = random_tensor<half>(exec, 2000, 2, {Domain::bounded(20), 2}, 1);
  const auto check = [&](nn::Module<half>&& narrow) {
    narrow.reset_parameters(exec, 1);
    const auto wide = nn::make_network<float>(narrow.architecture());
    wide->reset_parameters(exec, 1);
    const auto first_gradient = [&](auto& network, const auto& input) {
      const auto y = network(exec, input);
      backward(exec, 1e-5 * dot(exec, y, y, Total::mean));
      return values_of(network.parameters().front().value.gradient().value());
    };
    // Rounding in the forward pass alone makes a difference of several percent.
    CHECK(relative_error(first_gradient(narrow, x),
                         first_gradient(*wide, convert<float>(exec, x))) < 0.1);
  };
  check(nn::UNet<half>({2, 4, {8, 8}, {8}, 1}));
  check(nn::ResNet<half>({2, 4, {8}, 1}));
}

TEST_CASE("a gradient that grows on its way back does not overflow") {
  const Instance exec;
  Problem problem(1000);
  const auto y = 4096 * (0x1p-12 * problem.layer(exec, problem.x));
  backward(exec, 0x1p-30 * dot(exec, y, y, Total::mean));
  CHECK(relative_error(problem.gradient(), Problem::square_gradient(0x1p-30)) < tolerance);

  // One that is not finite at any scale still skips the step.
  nn::SGD optimizer(problem.layer.parameters(), {1});
  const auto huge = 60'000 * (60'000 * problem.layer(exec, problem.x));
  const auto z = 0 * problem.layer(exec, problem.x);
  CHECK(optimizer.minimize(exec, total(exec, z * z * huge)).was_skipped);
  CHECK(download(problem.layer.weight().features()) == Values{0.5, -0.25});
}

TEST_CASE("minimize has the bits of backward and step") {
  const Instance exec;
  const double growth = GENERATE(1.0, 4096.0);  // the second overflows at the first scale
  const bool accumulates = GENERATE(false, true);
  const bool has_other_leaf = GENERATE(false, true);
  const auto outcome = [&](bool at_once) {
    Problem problem(1000);
    const auto x = Variable<half>::leaf(exec, problem.x);
    x.freeze(!has_other_leaf);
    const auto loss = [&] {
      const auto y = growth * (1 / growth * problem.layer(exec, x));
      return dot(exec, y, y, Total::mean);
    };
    nn::SGD optimizer(problem.layer.parameters(), {0.5, 0, {}, 0.1});
    if (accumulates) backward(exec, loss());
    if (!at_once) optimizer.backward(exec, loss());
    const auto report = at_once ? optimizer.minimize(exec, loss()) : optimizer.step(exec);
    CHECK((!report.was_skipped && optimizer.steps() == 1 && !problem.layer.weight().gradient()));
    Values all = download(problem.layer.weight().features());
    all.push_back(report.gradient_norm);
    if (has_other_leaf) all.push_back(values_of(x.gradient().value()).front());
    return all;
  };
  CHECK(outcome(true) == outcome(false));
}

TEST_CASE("a gradient through half values has a derivative of its own") {
  const Instance exec;
  Problem problem(1000);
  const auto y = problem.layer(exec, problem.x);
  const auto& weight = problem.layer.weight();
  const auto slope = gradient(exec, 0x1p-20 * dot(exec, y, y, Total::mean), weight, Tape::extend);
  backward(exec, total(exec, slope));
  CHECK(relative_error(problem.gradient(), {0.625 * 0x1p-20, 0.625 * 0x1p-20}) < 2 * tolerance);
}

TEST_CASE("gradients with different loss scales are not mixed") {
  const Instance exec;
  Problem problem(10);
  nn::OptimizerConfig config;
  config.loss_scale = 256;
  nn::SGD scaled(problem.layer.parameters(), config);
  nn::SGD plain(problem.layer.parameters(), {});
  const auto loss = [&] { return total(exec, problem.layer(exec, problem.x)); };
  scaled.backward(exec, loss());
  CHECK(problem.gradient() == Values{640, 640});
  CHECK_FAILS(InvalidArgument, "a gradient with loss scale 256", backward(exec, loss()));
  CHECK_FAILS(InvalidArgument, "another optimiser's loss scale", plain.step(exec));
}

}  // namespace lacuna::test
