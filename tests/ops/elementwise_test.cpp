#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

const Cell origin = {0, 0, 0, 0};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

const std::vector<std::pair<Activation, std::function<double(double)>>> activations = {
    {Activation::none(), [](double x) { return x; }},
    {Activation::relu(), [](double x) { return std::max(x, 0.0); }},
    {Activation::leaky_relu(-0.25), [](double x) { return x < 0 ? -0.25 * x : x; }},
    {Activation::sigmoid(), logistic},
    {Activation::tanh(), [](double x) { return 2 * logistic(2 * x) - 1; }},
    {Activation::silu(), [](double x) { return x * logistic(x); }},
    {Activation::gelu(), [](double x) { return x * (1 + std::erf(x / std::sqrt(2.0))) / 2; }},
    {Activation::softplus(), [](double x) { return std::log(1 + std::exp(x)); }},
    {Activation::abs(), [](double x) { return std::abs(x); }}};

}  // namespace

FOR_EACH_TYPE("activations match their definitions") {
  const Instance exec;
  const auto x = scale(exec, padded_tensor<TestType>(1, 37, 11), 4);
  for (const auto& [activation, definition] : activations) {
    CAPTURE(static_cast<int>(activation.kind));
    check_field(activate(exec, x, activation), mapped(field_of(x), definition), 16);
  }
}

TEST_CASE("activations and their derivatives stay finite far from zero") {
  const Instance exec;
  const auto x = make_tensor(on_x({0, 1, 2, 3}), {-1e30, -200, 200, 1e30});
  const auto ones = scale(exec, x, 0, 1);
  for (const auto& [activation, definition] : activations) {
    CAPTURE(static_cast<int>(activation.kind));
    for (const auto& y :
         {activate(exec, x, activation), activation_gradient(exec, ones, x, activation),
          activation_gradient(exec, ones, x, activation, 2)}) {
      for (const double value : values_of(y)) CHECK(std::isfinite(value));
    }
  }
  CHECK(values_of(activate(exec, x, Activation::softplus()))[2] == 200);
  CHECK_FAILS(InvalidArgument, "order 3", activation_gradient(exec, x, x, Activation::tanh(), 3));
}

TEST_CASE("a convolution applies an activation that it cannot fuse") {
  const Instance exec;
  const auto x = make_tensor<double>(on_x({0, 1, 2}), {1, -2, 0.5});
  ConvOptions<double> options;
  options.activation = Activation::tanh();
  check_field(convolve(exec, x, unit_weights<double>(3), Geometry::submanifold(3), options),
              {{origin, {std::tanh(-1)}},
               {{0, 1, 0, 0}, {std::tanh(-0.5)}},
               {{0, 2, 0, 0}, {std::tanh(-1.5)}}});
}

FOR_EACH_TYPE("dropout zeroes the right share and rescales the rest") {
  const Instance exec;
  const auto x = padded_tensor<TestType>(2, 400, 25, {}, 3);
  const Field before = field_of(x);
  const auto y = dropout(exec, x, 0.25, 7);
  Field expected = field_of(y);
  int zeros = 0;
  for (auto& [cell, row] : expected) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      zeros += row[c] == 0 ? 1 : 0;
      if (row[c] != 0) row[c] = before.at(cell)[c] / 0.75;
    }
  }
  check_field(y, expected, 8);
  CHECK(std::abs(zeros - 2500) < 200);  // 4.6 standard deviations
  CHECK(field_of(dropout(exec, x, 0.25, 7)) == field_of(y));
  CHECK(field_of(dropout(exec, x, 0.25, 8)) != field_of(y));
  CHECK(field_of(dropout(exec, x, 0, 7)) == before);
  check_field(dropout(exec, x, 1, 7), mapped(before, [](double) { return 0; }));
  CHECK_FAILS(InvalidArgument, "probability 1.5", dropout(exec, x, 1.5, 7));
}

FOR_EACH_TYPE("a range of channels is padded with zeros") {
  const auto x = padded_tensor<TestType>(3, 20, 19);
  for (const auto& [first, count] :
       {std::pair{0, 19}, {8, 8}, {3, 13}, {-5, 30}, {17, 9}, {40, 2}}) {
    Field expected;
    for (const auto& [cell, row] : field_of(x)) {
      for (int c = first; c < first + count; ++c)
        expected[cell].push_back(c >= 0 && c < 19 ? row[c] : 0);
    }
    CHECK(field_of(channel_range(Instance(), x, first, count)) == expected);
  }
}

FOR_EACH_TYPE("totals and their adjoints cover the active rows") {
  using Sum = Accumulator<TestType>;
  const Instance exec;
  for (const int rows : {1, 300, 20'000}) {
    const auto a = padded_tensor<TestType>(4, rows, 11, {Domain::bounded(40), 2});
    const auto b = padded_like<TestType>(5, a.coords(), 11);
    const Field left = field_of(a);
    const Field right = field_of(b);
    std::vector<long double> exact(11);
    long double products = 0;
    for (const auto& [cell, row] : left) {
      for (int c = 0; c < 11; ++c) {
        exact[c] += row[c];
        products += row[c] * right.at(cell)[c];
      }
    }
    const Values sums(exact.begin(), exact.end());
    const auto means = total(exec, a, Total::channel_means);
    check_field<Sum>(total(exec, a, Total::channel_sums), {{origin, sums}}, 16 * std::sqrt(rows));
    check_field<Sum>(means, mapped({{origin, sums}}, [&](double sum) { return sum / rows; }));
    check_field<Sum>(dot(exec, a, b, Total::mean),
                     {{origin, {static_cast<double>(products) / (11.0 * rows)}}});

    Field scaled = left;
    const Values factors = values_of(means);
    for (auto& [cell, row] : scaled) {
      for (int c = 0; c < 11; ++c) row[c] *= factors[c];
    }
    check_field(scale_by(exec, a, means, Total::channel_sums), scaled);
    CHECK_FAILS(InvalidArgument, "expected 1 row of 1", scale_by(exec, a, means));
  }
  CHECK(item(exec, total(exec, padded_tensor<TestType>(1, 0, 3), Total::mean)) == 0);
}

FOR_EACH_TYPE("losses match their definitions") {
  using Sum = Accumulator<TestType>;
  const Instance exec;
  const auto x = padded_tensor<TestType>(6, 100, 5);
  const Values values = download(x.features());
  const Values weights = {1, 0.5, 2, 0, 3};
  std::vector<int> labels(x.capacity(), 99);
  double weighted = 0;
  double weight = 0;
  double squares = 0;
  double sizes = 0;
  for (int row = 0; row < 100; ++row) {
    double exponentials = 0;
    for (int c = 0; c < 5; ++c) {
      exponentials += std::exp(values[5 * row + c]);
      squares += 4 * values[5 * row + c] * values[5 * row + c];
      sizes += 2 * std::abs(values[5 * row + c]);
    }
    const int label = labels[row] = row % 6;
    if (label == 5) continue;
    weighted += weights[label] * (std::log(exponentials) - values[5 * row + label]);
    weight += weights[label];
  }
  const auto on_device = upload<Vector<std::int32_t>>(labels, labels.size());
  check_field<Sum>(cross_entropy(exec, x, on_device, upload<Vector<Sum>>(weights, 5), 5),
                   {{origin, {weighted / weight}}}, 16);
  check_field<Sum>(mse_loss(exec, x, scale(exec, x, -1)), {{origin, {squares / 500}}}, 16);
  check_field<Sum>(l1_loss(exec, x, scale(exec, x, -1)), {{origin, {sizes / 500}}}, 16);
  CHECK_FAILS(InvalidArgument, "row 5 has label 5", cross_entropy(exec, x, on_device));
}

TEST_CASE("cross-entropy survives huge logits and having nothing to score") {
  const Instance exec;
  const auto x = make_tensor<half>(on_x({0, 1}), {60000, -60000, -60000, 60000}, {}, 2);
  const auto labels = [](int a, int b) {
    return upload<Vector<std::int32_t>>(std::vector{a, b}, 2);
  };
  CHECK(item(exec, cross_entropy(exec, x, labels(0, 0))) == 60000);
  const auto nothing = cross_entropy(exec, x, labels(-1, -1));
  CHECK(item(exec, nothing) == 0);
  CHECK(values_of(cross_entropy_gradient(exec, scale(exec, nothing, 0, 1), x, labels(-1, -1))) ==
        Values(4, 0));
  CHECK(download<int>(argmax(exec, x)) == std::vector{0, 1});
  CHECK_FAILS(InvalidArgument, "got 3 labels, expected 2",
              cross_entropy(exec, x, Vector<std::int32_t>("labels", 3)));
}

}  // namespace lacuna::test
