// Arguments, capacities and the caller's buffers. The kernels' tests check the values at large.

#include "support/catch.hpp"
#include "support/conv_case.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

const Geometry same = Geometry::submanifold(3);
const Geometry down = Geometry::strided(3, 2, 1);

Weights<half> random_weights(int outputs, int inputs) {
  Weights<half> weights("weights", outputs, 3, 3, 3, inputs);
  fill_random(Instance(), weights, 7, 0.3);
  return weights;
}

/// `x` in buffers of `capacity` rows whose spare rows are rubbish, with its count on the device.
SparseTensor<half> in_larger_buffers(const SparseTensor<half>& x, int capacity) {
  Cells cells = cells_of(x.coords());
  Values values = values_of(x);
  cells.resize(capacity, cells.front());
  values.resize(std::size_t{1} * capacity * x.channels(), NAN);
  return {{Instance(),
           upload_cells(cells),
           x.coords().active_rows(),
           {x.coords().domain(), 1, 1, true}},
          upload<Matrix<half>>(values, capacity, x.channels())};
}

}  // namespace

TEST_CASE("mismatched arguments are named") {
  const Instance exec;
  const auto x = make_tensor(on_x({0, 1}), Values(8, 1), {}, 4);
  const auto weights = unit_weights(3, 6, 4);
  const auto with = [&](const auto& change) {
    ConvOptions<float> options;
    change(options);
    return convolve(exec, x, weights, same, options);
  };
  CHECK_FAILS(InvalidArgument, "weights for 3 input channels, expected 4",
              convolve(exec, x, unit_weights(3, 6, 3), same));
  CHECK_FAILS(InvalidArgument, "kernel size (3, 1, 3), expected (3, 3, 3)",
              convolve(exec, x, unit_weights({3, 1, 3}, 6, 4), same));
  CHECK_FAILS(InvalidArgument, "got 0 channels", convolve(exec, x, unit_weights(3, 0, 4), same));
  CHECK_FAILS(InvalidArgument, "got 0 groups", with([](auto& o) { o.groups = 0; }));
  CHECK_FAILS(InvalidArgument, "got 4 groups", with([](auto& o) { o.groups = 4; }));
  CHECK_FAILS(InvalidArgument, "expected 2, as in each group", with([](auto& o) { o.groups = 2; }));
  CHECK_FAILS(InvalidArgument, "bias of 5 channels, expected 6",
              with([](auto& o) { o.bias = Vector<float>("b", 5); }));
  CHECK_FAILS(InvalidArgument, "residual of 4 channels, expected 6",
              with([&](auto& o) { o.residual = x; }));
  CHECK_FAILS(InvalidArgument, "residual on another coordinate set", with([](auto& o) {
                o.residual = make_tensor(on_x({0, 1}), Values(12), {}, 6);
              }));
  CHECK_FAILS(InvalidArgument, "output of 4 channels, expected 6",
              convolve_into(exec, x, weights, same, x));
  CHECK_FAILS(InvalidArgument, "overlaps the input",
              convolve_into(exec, x, unit_weights(3, 4, 4), same, x));
  CHECK(values_of(convolve(exec, x, weights, same)) == Values(12, 8));
}

TEST_CASE("the output may overwrite the residual") {
  const Instance exec;
  const auto x = random_tensor<half>(exec, 300, 16, {Domain::bounded(9)}, 1);
  const auto weights = random_weights(16, 16);
  ConvOptions<half> options;
  for (const Kernel kernel : available_kernels<half>(exec)) {
    options.kernel = kernel;
    options.residual = activate(exec, x, Activation::sigmoid());
    const Values expected = values_of(convolve(exec, x, weights, same, options));
    convolve_into(exec, x, weights, same, *options.residual, options);
    CHECK(values_of(*options.residual) == expected);
  }
}

TEST_CASE("a row's bits do not depend on the row order") {
  const Instance exec;
  const auto x = random_tensor<half>(exec, 700, 24, {Domain::bounded(14)}, 1);
  const auto reversed_rows = [](Values values) {
    std::reverse(values.begin(), values.end());
    for (auto row = values.begin(); row != values.end(); row += 24) std::reverse(row, row + 24);
    return values;
  };
  const Cells cells = cells_of(x.coords());
  const auto reversed =
      make_tensor<half>({cells.rbegin(), cells.rend()}, reversed_rows(values_of(x)), {}, 24);
  const auto weights = random_weights(24, 24);
  CHECK(values_of(convolve(exec, reversed, weights, same)) ==
        reversed_rows(values_of(convolve(exec, x, weights, same))));
}

TEST_CASE("counts that stay on the device give the same result") {
  const Instance exec;
  const auto [rows, capacity] = GENERATE(std::pair{300, 1000}, std::pair{200, 40'000});
  const auto x = random_tensor<half>(exec, rows, 5, {Domain::bounded(12)}, 1);
  const auto first = random_weights(16, 5);
  const auto second = random_weights(16, 16);
  ConvOptions<half> options;
  options.algorithm = GENERATE(Algorithm::precomputed, Algorithm::on_the_fly);
  for (const Kernel kernel : available_kernels<half>(exec)) {
    options.kernel = kernel;
    const auto run = [&](const SparseTensor<half>& input, std::optional<std::int32_t> room) {
      const auto fine = convolve(exec, input, first, same, options);
      const auto coarse = convolve(exec, fine, second, down,
                                   output_coords(exec, fine.coords(), down, room), options);
      return add(exec, coarse, convolve(exec, coarse, second, same, options));
    };
    const auto exact = run(x, std::nullopt);
    const auto padded = run(in_larger_buffers(x, capacity), capacity);
    CHECK(padded.capacity() == capacity);
    CHECK(cells_of(padded.coords()) == cells_of(exact.coords()));
    CHECK(download(to_host(exec, padded).features()) == values_of(exact));
    CHECK(values_of(to_device(exec, to_host(exec, padded))) == values_of(exact));
  }
}

TEST_CASE("rows past the active count are not written") {
  const auto x = in_larger_buffers(make_tensor<half>(on_x({0, 1}), {1, 2}), 4);
  ConvOptions<half> options;
  for (const Kernel kernel : available_kernels<half>(Instance())) {
    options.kernel = kernel;
    const auto y = x.with_features(upload<Matrix<half>>(Values(4, -1), 4, 1));
    convolve_into(Instance(), x, unit_weights<half>(3), same, y, options);
    CHECK(download(y.features()) == Values{3, 3, -1, -1});
  }
}

TEST_CASE("outgrowing a capacity is an error that says what is needed") {
  const Instance exec;
  const auto x = random_tensor<float>(exec, 100, 1, {Domain::bounded(20)}, 1);
  const auto within = [&](std::int32_t capacity) {
    return convolve(exec, x, unit_weights(3), down,
                    output_coords(exec, x.coords(), down, capacity));
  };
  const auto cramped = convolve(exec, within(10), unit_weights(3), same);
  CHECK_FAILS(CapacityExceeded, "the capacity is 10", to_dense(exec, cramped));
  CHECK_FAILS(CapacityExceeded, "the capacity is 10",
              convolve(exec, cramped, unit_weights(3), down));
  CHECK_FAILS(CapacityExceeded, "the capacity is 10",
              convolve(exec, cramped, unit_weights(3), down.inverse(), x.coords()));
  CHECK_FAILS(CapacityExceeded, "the capacity is 10",
              cramped.with_coords(exec, make_set(on_x({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}))));
  CHECK_FAILS(CapacityExceeded, "the capacity is 10",
              KernelMap(exec, cramped.coords(), same).neighbors(exec));
  CHECK_FAILS(InvalidArgument, "capacity -1", within(-1));

  std::int64_t needed = 0;
  try {
    static_cast<void>(cramped.rows(exec));
  } catch (const CapacityExceeded& error) {
    needed = error.needed();
  }
  CHECK(values_of(within(static_cast<std::int32_t>(needed))) ==
        values_of(convolve(exec, x, unit_weights(3), down)));
}

}  // namespace lacuna::test
