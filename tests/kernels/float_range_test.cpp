// Tensor cores multiply float in parts. No kernel may lose accuracy or an infinity by that.

#include "support/catch.hpp"
#include "support/conv_case.hpp"
#include "support/guarded.hpp"
#include "support/tensors.hpp"

#include <cmath>
#include <limits>

namespace lacuna::test {
namespace {

constexpr int rows = 200;

/// The output and the weight gradient, with the input as its own upstream gradient.
template <class T>
std::pair<Values, Values> results(const Values& features, const Values& filters, Kernel kernel) {
  const Instance exec;
  const auto channels = static_cast<int>(features.size() / rows);
  const auto set = random_tensor<float>(exec, rows, 1, {Domain::bounded(7)}, 1).coords();
  const SparseTensor<T> x(set, upload<Matrix<T>>(features, rows, channels));
  const SparseTensor<T> ones(set, upload<Matrix<T>>(Values(features.size(), 1), rows, channels));
  ConvOptions<T> options;
  options.kernel = kernel;
  const Geometry cube = Geometry::submanifold(3);
  const auto y =
      convolve(exec, x, upload<Weights<T>>(filters, channels, 3, 3, 3, channels), cube, options);
  const auto sums =
      convolve_weight_gradient(exec, x, ones, cube, {1, false, Algorithm::automatic, kernel});
  return {values_of(y), values_of(make_row_tensor(exec, Matrix<T>(sums.data(), sums.size(), 1)))};
}

Values scaled_draw(std::mt19937& random, int count, int exponent) {
  Values values = draw<float>(random, count);
  for (double& value : values) value = static_cast<float>(std::ldexp(value, exponent));
  return values;
}

double distance(const Values& a, const Values& b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares);
}

/// 0 for a finite value, and 1, -1 and 2 for the infinities and NaN.
std::vector<int> kinds_of(const Values& values) {
  std::vector<int> kinds;
  for (const double x : values)
    kinds.push_back(std::isfinite(x) ? 0 : (std::isnan(x) ? 2 : (x > 0 ? 1 : -1)));
  return kinds;
}

}  // namespace

TEST_CASE("every kernel has float's accuracy at any magnitude") {
  const int channels = GENERATE(4, 32);
  std::mt19937 random(1);
  for (const auto& [of_input, of_weights] : {std::pair{0, 0},
                                             {-100, 90},
                                             {100, -100},
                                             {-55, -55},
                                             {58, 58},
                                             {-120, 100},
                                             {100, -122},
                                             {-135, 120},
                                             {120, -140}}) {
    const Values x = scaled_draw(random, rows * channels, of_input);
    const Values w = scaled_draw(random, 27 * channels * channels, of_weights);
    const auto exact = results<double>(x, w, Kernel::portable);
    const auto plain = results<float>(x, w, Kernel::portable);
    for (const Kernel kernel : available_kernels<float>(Instance())) {
      CAPTURE(channels, of_input, of_weights, to_string(kernel));
      const auto got = results<float>(x, w, kernel);
      CHECK(distance(got.first, exact.first) <= 2 * distance(plain.first, exact.first));
      CHECK(distance(got.second, exact.second) <= 2 * distance(plain.second, exact.second));
    }
  }
}

TEST_CASE("infinities and NaN reach the values that they would in exact arithmetic") {
  const int channels = GENERATE(1, 4, 32);
  std::mt19937 random(2);
  Values x = scaled_draw(random, rows * channels, 0);
  const Values w = scaled_draw(random, 27 * channels * channels, -8);
  x[3 * channels] = INFINITY;
  x[50 * channels] = -INFINITY;
  x[90 * channels] = NAN;
  x[121 * channels - 1] = std::numeric_limits<float>::max();
  const auto exact = results<double>(x, w, Kernel::portable);
  for (const Kernel kernel : available_kernels<float>(Instance())) {
    CAPTURE(channels, to_string(kernel));
    const auto got = results<float>(x, w, kernel);
    CHECK(kinds_of(got.first) == kinds_of(exact.first));
    CHECK(kinds_of(got.second) == kinds_of(exact.second));
  }
}

TEST_CASE("a value that is not finite stays within its group") {
  const Instance exec;
  constexpr int channels = 32;
  const auto set = random_tensor<float>(exec, rows, 1, {Domain::bounded(7)}, 1).coords();
  std::mt19937 random(3);
  Values x = scaled_draw(random, rows * channels, 0);
  const Values w = scaled_draw(random, 27 * channels * 2, 0);
  const Values residual = scaled_draw(random, rows * channels, 0);
  x[3 * channels] = INFINITY;
  x[90 * channels + 21] = NAN;
  const auto result = [&](auto zero, Kernel kernel) {
    using T = decltype(zero);
    const SparseTensor<T> y(set, upload<Matrix<T>>(residual, rows, channels));
    ConvOptions<T> options;
    options.kernel = kernel;
    options.groups = channels / 2;
    options.residual = y;
    convolve_into(exec, SparseTensor<T>(set, upload<Matrix<T>>(x, rows, channels)),
                  upload<Weights<T>>(w, channels, 3, 3, 3, 2), Geometry::submanifold(3), y,
                  options);
    return values_of(y);
  };
  const Values given = x;
  x[3 * channels] = x[90 * channels + 21] = 0;
  const Values clean = result(0.0, Kernel::automatic);
  x = given;
  for (const Kernel kernel : available_kernels<float>(exec)) {
    CAPTURE(to_string(kernel));
    const Values got = result(0.0F, kernel);
    int spoiled = 0;
    double error = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const std::size_t group = i % channels / 2;
      const bool is_reached = (group == 0 || group == 10) && !std::isfinite(got[i]);
      spoiled += is_reached ? 1 : 0;
      error += is_reached ? 0 : std::pow(got[i] - clean[i], 2);
    }
    CHECK(spoiled >= 4);
    CHECK(std::sqrt(error / static_cast<double>(got.size())) < 1e-6);
  }
}

}  // namespace lacuna::test
