#include "support/fields.hpp"

namespace lacuna::test {
namespace {

using Value = Variable<float>;

Value leaf(const Values& values) {
  return Value::leaf(Instance(),
                     make_row_tensor(Instance(), upload<Matrix<float>>(values, values.size(), 1)));
}

template <class T>
Values gradient_of(const Variable<T>& x) {
  const auto held = x.gradient();
  return held ? values_of(*held) : Values();
}

Variable<float> random_weights(int rows, int columns) {
  const Matrix<float> weights("weights", rows, columns);
  fill_random(Instance(), weights, rows, 0.1);
  return Variable<float>::leaf(Instance(), make_row_tensor(Instance(), weights));
}

}  // namespace

TEST_CASE("gradients add up over uses and over passes") {
  const Instance exec;
  const Value x = leaf({1, 2});
  const Value y = x * x;
  backward(exec, total(exec, y * x - y + 3 * x), Tape::keep);
  CHECK(gradient_of(x) == Values{4, 11});
  backward(exec, y, Tape::release, leaf({10, 100}));
  CHECK(gradient_of(x) == Values{24, 411});
  x.clear_gradient();
  CHECK(!x.gradient());
  CHECK_FAILS(InvalidArgument, "freed by an earlier pass", backward(exec, total(exec, y)));
}

TEST_CASE("large layers get the same weight gradients in a pass as on their own") {
  // On CUDA these run on a second stream, while the pass frees their operands and adds up their
  // uses.
  const Instance exec;
  constexpr int side = 17;
  constexpr int channels = 64;
  std::vector<std::int32_t> cells;
  for (int i = 0; i < side * side * side; ++i)
    cells.insert(cells.end(), {0, i / side / side, i / side % side, i % side});
  const CoordinateSet<> set(exec, upload<Matrix<std::int32_t>>(cells, cells.size() / 4, 4));
  const SparseTensor<float> input(set, Matrix<float>("input", set.capacity(), channels));
  fill_random(exec, input.features(), 1);
  const Geometry geometry = Geometry::submanifold(Index3(3, 1, 1));
  const std::vector weights = {random_weights(3 * channels, channels),
                               random_weights(3 * channels, channels),
                               random_weights(3 * channels, channels)};
  const std::vector<int> layers = {0, 1, 2, 1, 0};

  std::vector<Values> expected(weights.size(), Values(3 * channels * channels));
  {
    std::vector<Value> values = {Value(exec, input)};
    const NoGradient pause;
    for (const int layer : layers)
      values.push_back(convolve(exec, values.back(), weights[layer], geometry));
    SparseTensor<float> upstream = input;
    for (std::size_t i = layers.size(); i-- > 0;) {
      const Values term =
          download(convolve_weight_gradient(exec, values[i].tensor(), upstream, geometry));
      Values& sum = expected[layers[i]];
      for (std::size_t k = 0; k < sum.size(); ++k) sum[k] = static_cast<float>(sum[k] + term[k]);
      const Weights<const float> shaped(weights[layers[i]].features().data(), channels, 3, 1, 1,
                                        channels);
      upstream = convolve_input_gradient(exec, upstream, shaped, geometry, set);
    }
  }

  Value y(exec, input);
  for (const int layer : layers) y = convolve(exec, y, weights[layer], geometry);
  backward(exec, y, Tape::release, Value(exec, input));
  for (std::size_t i = 0; i < weights.size(); ++i) CHECK(gradient_of(weights[i]) == expected[i]);
}

TEST_CASE("gradients for chosen values leave the leaves alone") {
  const Instance exec;
  const Value x = leaf({3});
  const Value unused = leaf({1, 1});
  const Value middle = x * x;
  const auto found = gradients(exec, middle * x, std::vector{middle, unused, x});
  CHECK(values_of(found[0].tensor()) == Values{3});
  CHECK(values_of(found[1].tensor()) == Values{0, 0});
  CHECK(values_of(found[2].tensor()) == Values{27});
  CHECK(!x.gradient());
  CHECK(item(exec, gradient(exec, 2 * middle, middle)) == 2);
  CHECK_FAILS(InvalidArgument, "freed by an earlier pass",
              gradients(exec, 2 * middle, std::vector{middle, x}));
}

TEST_CASE("constants and frozen leaves and NoGradient record nothing") {
  const Instance exec;
  const Value x = leaf({3});
  {
    const NoGradient outer;
    { const NoGradient inner; }
    CHECK(!(x * x).needs_gradient());
    CHECK_FAILS(InvalidArgument, "got a constant", backward(exec, x * x));
  }
  const Value frozen = leaf({5});
  frozen.freeze();
  backward(exec, x * x.detached() * frozen);
  CHECK(gradient_of(x) == Values{15});
  CHECK(!frozen.gradient());
  CHECK_FAILS(InvalidArgument, "input 0 is a constant", gradient(exec, x * frozen, frozen));
  CHECK_FAILS(InvalidArgument, "expected a leaf", (x * x).freeze());
  CHECK_FAILS(InvalidArgument, "no upstream gradient", backward(exec, leaf({1, 2})));
}

TEST_CASE("saved values are freed as the backward pass uses them") {
  const Instance exec;
  constexpr std::size_t bytes = 4 << 16;
  const Value x = leaf(Values(bytes / 4, 0.5));
  std::vector<std::size_t> live;
  const auto watch = [&](const Value& input) {
    return record(exec, "watch", input.tensor(), {input},
                  [&](const Instance&, const Value& upstream, InputGradients<>& gradients) {
                    live.push_back(memory_usage().live_bytes);
                    gradients.set(0, upstream);
                  });
  };
  const std::size_t before = memory_usage().live_bytes;
  const Value loss = [&] {
    Value y = x;
    for (int layer = 0; layer < 10; ++layer) y = activate(exec, watch(y), Activation::tanh());
    return total(exec, y);
  }();
  CHECK(memory_usage().live_bytes >= before + 9 * bytes);
  backward(exec, loss);
  REQUIRE(live.size() == 10);
  for (std::size_t layer = 1; layer < 9; ++layer) CHECK(live[layer] == live[layer - 1] - bytes);
  x.clear_gradient();
  CHECK(memory_usage().live_bytes < before + bytes / 2);
}

TEST_CASE("a very long chain runs and is freed without recursion") {
  const Instance exec;
  const Value x = leaf({1});
  const auto chain = [&] {
    Value y = x;
    for (int link = 0; link < 200'000; ++link) {
      y = record(exec, "link", x.tensor(), {y},
                 [y](const Instance&, const Value& upstream, InputGradients<>& gradients) {
                   gradients.set(0, upstream);
                 });
    }
    return y;
  };
  chain();
  backward(exec, chain());
  CHECK(gradient_of(x) == Values{1});
}

TEST_CASE("a user's operation can have a second derivative and is checked") {
  const Instance exec;
  const auto cube = [&](const Value& x, Derivatives derivatives) {
    return record(
        exec, "cube", (x * x * x).tensor(), {x},
        [x](const Instance&, const Value& upstream, InputGradients<>& gradients) {
          gradients.set(0, 3 * x * x * upstream);
        },
        derivatives);
  };
  const Value x = leaf({2});
  const Value slope = gradient(exec, cube(x, Derivatives::higher), x, Tape::extend);
  CHECK(item(exec, slope) == 12);
  CHECK(item(exec, gradient(exec, slope * x, x)) == 36);
  CHECK_FAILS(InvalidArgument, "cube cannot be differentiated twice",
              gradient(exec, cube(x, Derivatives::first), x, Tape::extend));

  const Value wrong = record(exec, "wrong", x.tensor(), {x},
                             [](const Instance&, const Value&, InputGradients<>& gradients) {
                               gradients.set(0, leaf({1, 2}));
                             });
  CHECK_FAILS(InvalidArgument, "the rule of wrong gave input 0", backward(exec, wrong + x));
  CHECK(!x.gradient());
}

TEST_CASE("a gradient passes between scalar types") {
  const Instance exec;
  const Value x = leaf({1.5, -2});
  const auto narrow = convert<bfloat16>(exec, convert<half>(exec, x));
  backward(exec, dot(exec, narrow, narrow));
  CHECK(gradient_of(x) == Values{3, -4});
}

TEST_CASE("a convolution has a second derivative") {
  const Instance exec;
  Values centre(27, 0);
  centre[13] = 3;
  const Value weights = leaf(centre);
  const Value x = Value::leaf(exec, make_tensor(on_x({0}), {2}));
  const Value y = convolve(exec, x, weights, Geometry::submanifold(3));
  const Value force = gradient(exec, 0.5 * dot(exec, y, y), x, Tape::extend);
  CHECK(item(exec, force) == 18);
  centre[13] = 12;
  CHECK(values_of(gradient(exec, force, weights).tensor()) == centre);
}

TEST_CASE("a tensor pruned to no rows gives zero gradients") {
  const Instance exec;
  const Value x = Value::leaf(exec, make_tensor(on_x({0, 1}), {1, 2}));
  const Value weights = leaf(Values(81, 1));
  const Value y = convolve(exec, prune(exec, x, Vector<std::uint8_t>("none", 2)), weights,
                           Geometry::submanifold(3));
  CHECK(y.features().extent(0) == 0);
  CHECK(y.channels() == 3);
  backward(exec, total(exec, normalize(exec, y, Norm::batch()), Total::mean));
  CHECK(gradient_of(weights) == Values(81, 0));
  CHECK(gradient_of(x) == Values{0, 0});
}

TEMPLATE_TEST_CASE("identical passes give identical gradients", "[repeated]", float, half) {
  const Instance exec;
  const auto source = random_tensor<TestType>(exec, 100'000, 32, {Domain::bounded(70)}, 1);
  const Value first = random_weights(32 * 27, 32);
  const Value second = random_weights(32 * 8, 32);
  std::vector<Values> earliest;
  for (int run = 0; run < 20; ++run) {
    // A new set, whose maps are built and sorted anew.
    const auto x = Variable<TestType>::leaf(
        exec, make_sparse_tensor(exec, source.coords().coordinates(), source.features()));
    const auto y = convolve(exec, convolve(exec, x, first, Geometry::submanifold(3)), second,
                            Geometry::strided(2, 2));
    backward(exec, dot(exec, y, y));
    const std::vector<Values> results = {gradient_of(x), gradient_of(first), gradient_of(second)};
    first.clear_gradient();
    second.clear_gradient();
    if (run == 0) earliest = results;
    const bool are_equal = results == earliest && results[1][0] != 0;
    REQUIRE(are_equal);
  }
}

}  // namespace lacuna::test
