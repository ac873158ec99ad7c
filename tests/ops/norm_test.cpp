#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

using Kind = Norm::Kind;

/// Equal for the values that share statistics.
std::pair<Cell, int> family_of(const Norm& norm, const Cell& cell, int channel, int channels) {
  if (norm.kind == Kind::batch) return {{}, channel};
  if (norm.kind == Kind::instance) return {{cell[0]}, channel};
  if (norm.kind == Kind::group) return {{cell[0]}, channel / (channels / norm.groups)};
  return {cell, channel / (channels / norm.groups)};
}

Field normalized(Field x, const Norm& norm, const Values& weight, const Values& bias) {
  const int channels = static_cast<int>(weight.size());
  std::map<std::pair<Cell, int>, std::vector<std::pair<double*, int>>> families;
  for (auto& [cell, row] : x) {
    for (int c = 0; c < channels; ++c)
      families[family_of(norm, cell, c, channels)].emplace_back(&row[c], c);
  }
  for (const auto& [key, members] : families) {
    const auto count = static_cast<long double>(members.size());
    long double mean = 0;
    long double variance = 0;
    for (const auto& member : members) mean += norm.kind == Kind::rms ? 0 : *member.first / count;
    for (const auto& member : members)
      variance += (*member.first - mean) * (*member.first - mean) / count;
    for (const auto& [value, c] : members) {
      *value =
          static_cast<double>((*value - mean) / std::sqrt(variance + norm.epsilon)) * weight[c] +
          bias[c];
    }
  }
  return x;
}

template <class T>
SparseTensor<T> apply_norm(const SparseTensor<T>& x, const Norm& norm) {
  return normalize(Instance(), x, norm, norm_statistics(Instance(), x, norm));
}

const std::vector<Norm> norms = {Norm::batch(), Norm::instance(1e-3), Norm::group(3),
                                 Norm::layer(), Norm::rms(),          Norm::row_group(3, 0.1)};

}  // namespace

FOR_EACH_TYPE("every norm matches its definition") {
  using Sum = Accumulator<TestType>;
  const Instance exec;
  for (const auto& [rows, channels] : {std::pair{0, 3}, {300, 21}, {4000, 24}}) {
    Values weight;
    Values bias;
    for (int c = 0; c < channels; ++c) {
      weight.push_back(1 - c / 16.0);
      bias.push_back(c / 8.0);
    }
    for (const Norm& norm : norms) {
      CAPTURE(rows, static_cast<int>(norm.kind));
      const auto x = padded_tensor<TestType>(rows, rows, channels, {Domain::bounded(16), 3}, 1);
      check_field(
          normalize(exec, x, norm, norm_statistics(exec, x, norm),
                    upload<Vector<Sum>>(weight, channels), upload<Vector<Sum>>(bias, channels)),
          normalized(field_of(x), norm, weight, bias), 64);
    }
  }
}

TEMPLATE_TEST_CASE("gradients of norms agree with those in double", "[races]", float, half,
                   bfloat16) {
  const Instance exec;
  const auto x = padded_tensor<TestType>(1, 3000, 24, {Domain::bounded(16), 3});
  const auto upstream = padded_like<TestType>(5, x.coords(), 24);
  const auto wide = convert<double>(exec, x);
  for (const Norm& norm : norms) {
    CAPTURE(static_cast<int>(norm.kind));
    const auto got = norm_gradients(exec, upstream, x, norm, norm_statistics(exec, x, norm));
    const auto expected = norm_gradients(exec, convert<double>(exec, upstream), wide, norm,
                                         norm_statistics(exec, wide, norm));
    check_field(got.input, field_of(expected.input), 64);
    check_field(got.weight, field_of(expected.weight), 3000);
    check_field(got.bias, field_of(expected.bias), 3000);
  }
}

TEST_CASE("a row group norm has the gradients of a layer norm on each group") {
  const Instance exec;
  const auto x = Variable<double>::leaf(exec, padded_tensor<double>(1, 50, 20, {{}, 2}));
  const auto weight = Variable<double>::leaf(exec, padded_like<double>(2, row_list(exec, 1), 20));
  const Variable<double> upstream(exec, padded_like<double>(3, x.coords(), 20));
  const auto part = [&](int first) {
    return normalize(exec, channel_range(exec, x, first, 10), Norm::layer(),
                     channel_range(exec, weight, first, 10));
  };
  const auto of = [&](const Variable<double>& y) {
    return gradients(exec, y, std::vector{x, weight}, Tape::release, upstream);
  };
  const auto got = of(normalize(exec, x, Norm::row_group(2), weight));
  const auto expected = of(concatenate(exec, part(0), part(10)));
  for (const int i : {0, 1}) check_field(got[i].tensor(), field_of(expected[i].tensor()), 64);
}

TEST_CASE("half batch norm of equal large values is zero") {
  std::vector<std::int32_t> xs(100);
  for (int i = 0; i < 100; ++i) xs[i] = i;
  CHECK(values_of(apply_norm(make_tensor<half>(on_x(xs), Values(100, 1000)), Norm::batch())) ==
        Values(100, 0));
}

TEST_CASE("a small variance survives beside a large mean") {
  const auto x = padded_tensor<float>(1, 500, 2, {}, 10'000);
  // The mean itself is good only to the spacing of floats near 10,000.
  check_field(apply_norm(x, Norm::batch()), normalized(field_of(x), Norm::batch(), {1, 1}, {0, 0}),
              40'000);
}

TEST_CASE("statistics of many rows are accurate beside a large mean and an outlier", "[races]") {
  constexpr int rows = 70'001;
  constexpr int channels = 8;
  std::mt19937 random(1);
  std::normal_distribution<float> noise;
  Values values(std::size_t{rows} * channels);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = (i % 2 == 0 ? 0.0F : 1e5F) + noise(random);
  for (int c = 0; c < 4; ++c) values[c] += 1e6;
  const SparseTensor<float> x(row_list(Instance(), rows),
                              upload<Matrix<float>>(values, rows, channels));
  values = download(x.features());
  const auto got = norm_statistics(Instance(), x, Norm::batch());
  for (int c = 0; c < channels; ++c) {
    double mean = 0;
    double variance = 0;
    for (int row = 0; row < rows; ++row) mean += values[row * channels + c] / rows;
    for (int row = 0; row < rows; ++row)
      variance += std::pow(values[row * channels + c] - mean, 2) / rows;
    CAPTURE(c);
    CHECK(std::abs(download(got.mean)[c] - mean) <
          0x1p-23 * std::abs(mean) + 1e-5 * std::sqrt(variance));
    CHECK(std::abs(download(got.variance)[c] / variance - 1) < 1e-5);
  }
}

TEST_CASE("running statistics follow PyTorch and skip samples with no variance") {
  const Instance exec;
  const auto x =
      make_tensor<double>({{0, 0, 0, 0}, {2, 0, 0, 0}, {0, 1, 0, 0}, {2, 1, 0, 0}, {1, 0, 0, 0}},
                          {1, 10, 3, 14, 2}, {{}, 4});
  const auto after = [&](bool is_per_sample) {
    nn::BatchNorm<double> norm(1, {0, 0.5, true, is_per_sample});
    norm(exec, x);
    return Values{download(norm.running().mean)[0], download(norm.running().variance)[0]};
  };
  CHECK(after(false) == Values{3, 16.75});  // mean 6, unbiased variance 32.5
  CHECK(after(true) == Values{3.5, 3});     // means 2 and 12, variances 2 and 8

  nn::BatchNorm<double> norm(1, {0, 1});
  norm(exec, make_tensor<double>(on_x({0, 1, 2}), {2, 4, 6}));
  norm(exec, make_tensor<double>({}, {}));
  norm(exec, make_tensor<double>(on_x({0, 1}), {2, HUGE_VAL}));
  norm.eval();
  const auto leaf = Variable<double>::leaf(exec, make_tensor<double>(on_x({0}), {10}));
  const auto y = norm(exec, leaf);
  CHECK(item(exec, y) == 3);
  norm.train();
  norm(exec, x);
  CHECK(item(exec, gradient(exec, y, leaf)) == 0.5);
}

TEST_CASE("norms name what does not fit") {
  const Instance exec;
  const auto x = padded_tensor<float>(1, 10, 4);
  const auto statistics = norm_statistics(exec, x, Norm::batch());
  CHECK_FAILS(InvalidArgument, "3 groups", norm_statistics(exec, x, Norm::group(3)));
  CHECK_FAILS(InvalidArgument, "epsilon -1", norm_statistics(exec, x, Norm::batch(-1)));
  CHECK_FAILS(InvalidArgument, "statistics of shape (1, 4)",
              normalize(exec, x, Norm::layer(), statistics));
  CHECK_FAILS(InvalidArgument, "weight of 3 channels",
              normalize(exec, x, Norm::batch(), statistics, Vector<float>("w", 3)));
  CHECK_FAILS(InvalidArgument, "got 4 channels, expected 5, in BatchNorm(5)",
              nn::BatchNorm<float>(5)(exec, x));
}

}  // namespace lacuna::test
