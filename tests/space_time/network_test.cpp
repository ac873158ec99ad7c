#include "space_time/network.hpp"

#include "space_time/dense_4d.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

using Kind = Window::Kind;

const Domain domains[] = {
    Domain::bounded_4d({4, 5, 6, 7}),
    {Axis::bounded(5), Axis::unbounded(), Axis::bounded(4), Axis::periodic(8)},
    {Axis::periodic(4), Axis::bounded(4), Axis::bounded(5), Axis::unbounded()},
};

/// Network4D again.
Grid& dense_network(Dense4D& dense, Grid& x, std::map<std::string, Array>& parameters) {
  const auto layer = [&](const std::string& name, Grid& input, const Window& window,
                         const Grid* back_to = nullptr) -> Grid& {
    Array& bias = parameters.at(name + ".bias");
    return dense.convolve(input, window, parameters.at(name + ".weight"), &bias,
                          static_cast<int>(bias.values.size()), back_to);
  };
  const Window down{Kind::strided, 3, 2, 1};
  Grid& fine = dense.tanh(layer("stem", x, {Kind::submanifold, 3}));
  Grid& coarse = dense.tanh(layer("down", fine, down));
  Grid& blurred = dense.average_pool(coarse, {Kind::submanifold, {1, 3, 1, 3}});
  Grid& sum = dense.add(fine, layer("back", blurred, down, &fine));
  Grid& pooled = dense.max_pool(sum, {Kind::strided, 2, 2});
  Grid& up = layer("up", pooled, {Kind::transposed, {2, 1, 2, 3}, {2, 1, 1, 2}, {0, 0, 0, 1}});
  return layer("head", up, {Kind::submanifold, 1});
}

TEMPLATE_TEST_CASE("a 4D network agrees with a dense one, gradients included", "", double, float) {
  using T = TestType;
  const Instance exec;
  const double tolerance = sizeof(T) == 8 ? 1e-12 : 1e-5;
  std::uint32_t seed = 0;
  for (const Domain& domain : domains) {
    CAPTURE(++seed);
    Network4D<T> network;
    network.reset_parameters(exec, seed);
    std::map<std::string, Array> parameters;
    for (const auto& parameter : network.parameters())
      parameters[parameter.name] = Array{values_of(parameter.value.tensor())};
    Dense4D dense(seed);
    Grid& x = dense.input(domain, 2, 2, 0.15);
    Grid& y = dense_network(dense, x, parameters);
    dense.backward(y);

    const auto input = Variable<T>::leaf(exec, dense.to_sparse<T>(x));
    const Variable<T> output = network(exec, input);
    check_close(field_4d(output.tensor()), y.field(y.values), tolerance);

    const Values rows = Dense4D::rows_of(y.field(y.gradient), cells_4d(output.coords()));
    const SparseTensor<T> upstream(output.coords(), upload<Matrix<T>>(rows, rows.size() / 2, 2));
    backward(exec, output, Tape::release, Variable<T>(exec, upstream));
    check_close(field_4d(*input.gradient()), x.field(x.gradient), tolerance);
    for (const auto& parameter : network.parameters()) {
      INFO(parameter.name);
      check_close(values_of(*parameter.value.gradient()), parameters.at(parameter.name).gradient,
                  tolerance);
    }
  }
}

TEST_CASE("4D layers show their four axes in shapes and descriptions") {
  Network4D<float> network;
  CHECK(network.state(Instance()).at("up.weight").shape() == nn::Shape{3, 2, 1, 2, 3, 4});
  CHECK(network.down.description() == "SparseConv4D(4 -> 5, kernel 3, stride 2, padding 1)");
  CHECK(network.back.description() == "SparseInverseConv4D(5 -> 4, kernel 3)");
  CHECK_THAT(network.up.description(), mentions("Transposed4D(4 -> 3, kernel (2, 1, 2, 3)"));
}

TEST_CASE("a 4D layer absorbs its batch norm, and Unpool4D undoes a stride in time") {
  const Instance exec;
  const auto x = random_tensor<double>(exec, 100, 2, {Domain::bounded_4d(4)}, 1);
  nn::Sequential<double> network(
      nn::SparseConv4D<double>(2, 3, {1, 1, 3, 2}, {1, 1, 1, 2}, {0, 0, 1, 0}),
      nn::BatchNorm<double>(3), nn::Unpool4D<double>());
  network(exec, x);
  network.eval();
  const auto plain = network(exec, x).tensor();
  CHECK(same_coords(plain, x));
  network.fold_batch_norms(exec);
  check_close(values_of(network(exec, x).tensor()), values_of(plain), 1e-14);
}

TEST_CASE("4D weights are imported from MinkowskiEngine's order of taps") {
  nn::SubMConv4D<double> layer(1, 1, {2, 1, 1, 3}, nn::no_bias_4d);
  const nn::State theirs = {{"kernel", nn::Array(Values{0, 10, 1, 11, 2, 12}, {6, 1, 1})}};
  import_weights(Instance(), layer, theirs, WeightLayout::minkowski);
  CHECK(values_of(layer.weight().tensor()) == Values{0, 1, 2, 10, 11, 12});
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("a 4D network trains, and resumes from a checkpoint") {
  const Instance exec;
  const auto x = random_tensor<float>(exec, 60, 2, {Domain::periodic_4d(4), 2}, 1);
  const auto step = [&](Network4D<float>& network, nn::AdamW<float>& adam) {
    const Variable<float> y = network(exec, x);
    const auto loss = dot(exec, y, y);
    backward(exec, loss);
    adam.step(exec);
    network.clear_gradients();
    return item(exec, loss);
  };
  Network4D<float> network;
  network.reset_parameters(exec, 1);
  nn::AdamW<float> adam(network.parameters(), {1e-2});
  const double first = step(network, adam);
  for (int i = 0; i < 20; ++i) step(network, adam);
  const Scratch scratch;
  write_checkpoint(scratch.path("network.h5"), make_checkpoint(exec, network, adam));

  Network4D<float> resumed;
  nn::AdamW<float> again(resumed.parameters(), {1e-2});
  restore(exec, read_checkpoint(scratch.path("network.h5")), resumed, again);
  CHECK(step(network, adam) == step(resumed, again));
  const double last = step(network, adam);
  CHECK(last == step(resumed, again));
  CHECK(last < first / 4);

  nn::SparseConv4D<float> slower(2, 2, 2, {2, 2, 2, 1});
  CHECK_FAILS(FileError, "stride on axis 3",
              restore(exec, make_checkpoint(exec, nn::SparseConv4D<float>(2, 2, 2, 2)), slower));
}
#endif

}  // namespace
}  // namespace lacuna::test
