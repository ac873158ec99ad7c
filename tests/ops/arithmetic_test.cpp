// What the cases in tests/operations leave out: every pair of shapes, edges, mixed types and
// errors.

#include "ops/normalize_op.hpp"
#include "support/differences.hpp"

#include <cmath>
#include <sstream>

namespace lacuna::test {
namespace {

template <class T = double>
Variable<T> leaf(const Values& values) {
  std::vector<std::int32_t> places(values.size());
  for (std::size_t i = 0; i < places.size(); ++i) places[i] = static_cast<std::int32_t>(i);
  return Variable<T>::leaf(Instance(), make_tensor<T>(on_x(places), values));
}

template <class T = double>
Variable<T> leaf_on(const CoordinateSet<>& set, const Values& values) {
  const auto features = upload<Matrix<T>>(values, set.capacity(), values.size() / set.capacity());
  return Variable<T>::leaf(Instance(), {set, features});
}

/// As text, in which NaN equals NaN and the sign of a zero shows.
template <class T>
std::string shown(const Variable<T>& x) {
  std::ostringstream text;
  for (const double value : values_of(x.tensor())) {
    text << (text.tellp() > 0 ? " " : "") << (std::isnan(value) ? std::abs(value) : value);
  }
  return text.str();
}

std::string slopes(const Value& y, const Value& x) {
  return shown(gradient(Instance(), total(Instance(), y), x, Tape::keep) + 0.0);
}

/// The value that an operand has at a cell and a channel of the result.
double value_at(const Tensor& x, const Field& field, Cell cell, int channel) {
  if (detail::is_list(x.coords())) cell = {x.capacity() == 1 ? 0 : cell[0], 0, 0, 0};
  return field.at(cell).at(x.channels() == 1 ? 0 : channel);
}

}  // namespace

TEST_CASE("every shape broadcasts against every other") {
  const Instance exec;
  const Tensor full = padded_tensor<double>(1, 40, 9, {{}, 3}, 2);
  std::vector<Tensor> shapes;
  for (const auto& set : {row_list(exec, 1), sample_list(exec, 3), full.coords()}) {
    for (const int channels : {1, 9})
      shapes.push_back(padded_like<double>(shapes.size(), set, channels, 2));
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    for (std::size_t j = 0; j < shapes.size(); ++j) {
      CAPTURE(i, j);
      const Tensor& a = shapes[i];
      const Tensor b = scale(exec, shapes[j], -1, 4);
      const Field first = field_of(a);
      const Field second = field_of(b);
      const auto expected = [&](const std::function<double(double, double)>& function) {
        Field y = field_of(shapes[std::max(i, j) / 2 * 2 + std::max(i % 2, j % 2)]);
        for (auto& [cell, row] : y) {
          for (std::size_t c = 0; c < row.size(); ++c) {
            row[c] = function(value_at(a, first, cell, c), value_at(b, second, cell, c));
          }
        }
        return y;
      };
      const auto least = expected([](double p, double q) { return std::min(p, q); });
      check_field(subtract(exec, a, b), expected(std::minus<>()));
      check_field(divide(exec, a, b), expected(std::divides<>()));
      check_field(minimum(exec, a, b), least);
      check_field(where(exec, is_less(exec, a, b), a, b), least);
      check_twice({a, b}, OF_INPUTS((x[0] - x[1]) * x[0] / x[1] + maximum(x[0], x[1]) +
                                    where(x[0] > 2, x[1], x[0])));
    }
  }
}

TEST_CASE("a row for each sample broadcasts over a 4D set") {
  const Instance exec;
  const auto cells =
      upload<Matrix<std::int32_t>>(Values{1, 0, 0, 0, -7, 0, 0, 0, 0, 5, 1, 0, 0, 0, 9}, 3, 5);
  const Value x = leaf_on(CoordinateSet<>(exec, cells, {Domain::unbounded_4d(), 2}), {1, 2, 3});
  const Value gate = leaf_on(sample_list(exec, 2), {10, 100});
  CHECK(shown(x * gate) == "100 20 300");
  CHECK(slopes(x * gate, gate) == "2 4");
}

TEST_CASE("functions and their gradients follow PyTorch at the edges") {
  const Value x = leaf({-1, 0, 1, NAN});
  CHECK(shown(-x) == "1 -0 -1 nan");
  CHECK(shown(1 / x) == "-1 inf 1 nan");
  CHECK(shown(sqrt(x)) == "nan 0 1 nan");
  CHECK(slopes(sqrt(x), x) == "nan inf 0.5 nan");
  CHECK(shown(log(x)) == "nan -inf 0 nan");
  CHECK(shown(power(x, 0)) == "1 1 1 1");
  CHECK(slopes(power(x, 0), x) == "0 0 0 0");
  CHECK(slopes(power(x, 1), x) == "1 1 1 1");
  CHECK(slopes(power(x, 2), x) == "-2 0 2 nan");
  CHECK(shown(clamp(x, 0, 1)) == "0 0 1 nan");
  CHECK(slopes(clamp(x, 0, 1), x) == "0 1 1 0");
  CHECK(shown(clamp(x, 3, 2)) == "2 2 2 nan");
  CHECK(shown(maximum(x, 0)) == "0 0 1 nan");
  CHECK(slopes(maximum(x, 0), x) == "0 0.5 1 1");
  CHECK(shown(x >= 0) == "0 1 1 0");
  CHECK(shown(x != 0) == "1 0 1 1");
  CHECK_FALSE((x > 0).needs_gradient());
  CHECK(shown(where(x > 0, x, 7)) == "7 7 1 7");
  CHECK(shown(where(x, 3, -HUGE_VAL)) == "3 -inf 3 3");

  const Value base = leaf({0, 0, 0});
  const Value exponent = leaf_on(base.coords(), {0, 1, 2});
  CHECK(shown(power(base, exponent)) == "1 0 0");
  CHECK(slopes(power(base, exponent), base) == "0 1 0");
  CHECK(slopes(power(base, exponent), exponent) == "0 0 0");
  CHECK(shown(l2_norm(base)) == "0");
  CHECK(slopes(l2_norm(base), base) == "0 0 0");
}

TEST_CASE("the C library's functions keep their unqualified names") {
  CHECK(sqrt(4.0) + exp(0.0) + log(1.0) + tanh(0.0) + abs(-3) == 6);
}

TEST_CASE("half meets a float that it could not hold") {
  const Instance exec;
  const auto x = leaf<half>({48000, -64000});
  const Variable<float> norm = l2_norm(x);
  CHECK(item(exec, norm) == 80000);
  const Variable<half> unit = x / norm;
  CHECK(values_of(unit.tensor()) == Values{half(0.6F), half(-0.8F)});

  const auto gain = leaf_on<float>(row_list(exec, 1), {0x1p-30});
  const Variable<half> scaled = gain * abs(x);
  CHECK(values_of(scaled.tensor()) == Values{half(48000 * 0x1p-30), half(64000 * 0x1p-30)});
  CHECK(shown(gradient(exec, total(exec, scaled), gain)) == "112000");
  CHECK(shown(where(leaf_on(x.coords(), {1e-300, 0}), x, gain * 0x1p30)) == "48000 1");
}

TEST_CASE("a comparison gives a mask for prune") {
  const Value x = leaf({3, -1, 4});
  const Value kept = prune(Instance(), x, x > 0);
  CHECK(cells_of(kept.coords()) == on_x({0, 2}));
  CHECK(slopes(kept * kept, x) == "6 0 8");
}

TEST_CASE("a relative residual is one line") {
  const Instance exec;
  const auto r = leaf<half>({48000, -64000});
  const auto A = [](const Variable<half>& v) { return v * 3; };
  const auto M = [](const Variable<half>& v) { return v / 4; };
  CHECK(item(exec, l2_norm(r - A(M(r))) / l2_norm(r)) == 0.25);
}

TEST_CASE("a squeeze-and-excite gate traced on one sample runs on several") {
  struct Gate : nn::Module<double> {
    Module& squeeze = add("squeeze", nn::Linear<double>(9, 4));
    Module& excite = add("excite", nn::Linear<double>(4, 9));

    Value forward(const Instance& exec, const Value& x) override {
      return x * sigmoid(excite(exec, relu(squeeze(exec, global_average_pool(exec, x)))));
    }
  };
  const Instance exec;
  Gate gate;
  gate.eval();
  const Domain domain = Domain::bounded(8);
  EngineOptions options;
  options.batch_size = 3;
  Engine<double> engine(exec, trace(exec, gate, padded_tensor<double>(1, 30, 9, {domain})),
                        options);

  const Value x(exec, padded_tensor<double>(2, 50, 9, {domain, 3}));
  const Value gates =
      sigmoid(gate.excite(exec, relu(gate.squeeze(exec, global_average_pool(exec, x)))));
  const Values expected = values_of((x * broadcast(exec, gates, x.coords())).tensor());
  CHECK(values_of(gate(exec, x).tensor()) == expected);
  EngineInput<double> input(x.coords().coordinates(), x.features());
  input.rows = x.coords().active_rows();
  const Values got = download(engine.run(exec, {input}).at(0).values);
  REQUIRE(got.size() == expected.size());
  for (std::size_t i = 0; i < got.size(); ++i) CHECK(std::abs(got[i] - expected[i]) <= 1e-14);
}

TEST_CASE("a batch norm fused with its ReLU has second derivatives") {
  const Instance exec;
  const Tensor a = padded_tensor<double>(1, 40, 9, {{}, 2});
  const auto row = [&](int seed) { return padded_like<double>(seed, row_list(exec, 1), 9); };
  const auto fused = [&](const Inputs& x, const std::optional<Value>& residual) {
    const auto statistics = norm_statistics(exec, x[0].tensor(), Norm::batch());
    return detail::record_rectified_norm<double, DefaultDevice>(exec, x[0], Norm::batch(), x[1],
                                                                x[2], statistics, residual);
  };
  check_twice({a, row(2), row(3)}, OF_INPUTS(fused(x, std::nullopt)));
  check_twice({a, row(2), row(3), padded_like<double>(4, a.coords(), 9)},
              OF_INPUTS(fused(x, x[3])));
}

TEST_CASE("shapes that do not broadcast are refused") {
  const Instance exec;
  const Tensor x = padded_tensor<double>(1, 20, 4, {{}, 3});
  const auto on = [](const CoordinateSet<>& set, int channels) {
    return padded_like<double>(2, set, channels);
  };
  CHECK_FAILS(InvalidArgument, "divide: got 4 and 2 channels", divide(exec, x, on(x.coords(), 2)));
  CHECK_FAILS(InvalidArgument, "one row for each sample on sample_list()",
              add(exec, x, on(row_list(exec, 3), 4)));
  CHECK_FAILS(InvalidArgument, "of batch size 3", multiply(exec, on(sample_list(exec, 2), 4), x));
  CHECK_FAILS(InvalidArgument, "where: got 4 and 3 channels",
              where(exec, x, 1, on(row_list(exec, 1), 3)));
  CHECK_FAILS(InvalidArgument, "mse_loss: got 4 and 1 channels",
              mse_loss(exec, x, on(x.coords(), 1)));
  CHECK_FAILS(InvalidArgument, "clamp: got a bound that is NaN", clamp(exec, x, NAN, 1));
}

TEST_CASE("a tensor of labels must hold classes") {
  const Instance exec;
  const Value logits = leaf_on(row_list(exec, 2), {1, 2, 3, 4});
  const auto loss = [&](const Values& labels) {
    return cross_entropy(exec, logits, leaf_on<float>(logits.coords(), labels));
  };
  CHECK_FAILS(InvalidArgument, "row 1 has label 2", loss({0, 2}));
  CHECK_FAILS(InvalidArgument, "row 0 has a label that is no int32", loss({0.5, 1}));
  CHECK_FAILS(InvalidArgument, "labels of 2 channels", loss({0, 1, 1, 0}));
  CHECK(shown(gradient(exec, loss({-1, -1}), logits, Tape::extend) + 0.0) == "0 0 0 0");
}

}  // namespace lacuna::test
