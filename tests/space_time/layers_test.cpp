#include "coords/neighbor_table.hpp"
#include "space_time/dense_4d.hpp"

namespace lacuna::test {
namespace {

using Kind = Window::Kind;

const Domain domains[] = {
    Domain::bounded_4d({4, 5, 4, 7}),
    {Axis::bounded(5), Axis::unbounded(), Axis::periodic(4), Axis::periodic(6)},
    {Axis::periodic(2), Axis::bounded(4), Axis::bounded(5), Axis::unbounded()},
};

const Window windows[] = {
    {Kind::submanifold, 3},
    {Kind::submanifold, {1, 2, 3, 4}},
    {Kind::submanifold, {3, 1, 1, 5}, 1, 0, {1, 1, 1, 3}},  // twice round the period
    {Kind::submanifold, {3, 3, 3, 1}},
    {Kind::strided, 3, 2, 1},
    {Kind::strided, 3, 1, 1},  // too many cells to propose at once
    {Kind::strided, {2, 1, 3, 2}, {1, 2, 1, 3}, {0, 0, 2, 1}, {2, 1, 1, 2}},
    {Kind::strided, 1, {1, 1, 1, 2}},
    {Kind::strided, 1, 1, {0, 0, 0, 1}},
    {Kind::floor, 3, 2, 1},
    {Kind::transposed, 2, 2},
    {Kind::transposed, {3, 2, 2, 3}, {1, 1, 2, 2}, {1, 0, 0, 1}, {1, 1, 1, 2}, {0, 0, 1, 1}},
};

template <class T>
SparseTensor<T> upstream_of(const Grid& y, const CoordinateSet<>& set) {
  const Values rows = Dense4D::rows_of(y.field(y.gradient), cells_4d(set));
  return {set, upload<Matrix<T>>(rows, set.capacity(), y.channels)};
}

/// The output and both gradients of one layer.
template <class T>
void check_layer(Dense4D& dense, Grid& x, const Window& window, int outputs,
                 const ConvSettings& settings, double tolerance) {
  const Instance exec;
  Array weights{dense.draw(std::size_t{1} * outputs * window.taps() * x.channels)};
  Grid& y = dense.convolve(x, window, weights, nullptr, outputs);
  dense.backward(y);

  const Index4 k = window.kernel;
  const auto filters =
      upload<Weights4D<T>>(weights.values, outputs, k[0], k[1], k[2], k[3], x.channels);
  const Geometry geometry = window.geometry();
  const auto input = dense.to_sparse<T>(x);
  ConvOptions<T> options;
  options.kernel = settings.kernel;
  options.algorithm = settings.algorithm;
  const auto output = convolve(exec, input, filters, geometry, options);
  CHECK(output.coords().domain() == y.domain);
  check_close(field_4d(output), y.field(y.values), tolerance);

  const auto upstream = upstream_of<T>(y, output.coords());
  check_close(field_4d(convolve_input_gradient(exec, upstream, filters, geometry, input.coords(),
                                               settings)),
              x.field(x.gradient), tolerance);
  check_close(download(convolve_weight_gradient(exec, input, upstream, geometry, settings)),
              weights.gradient, tolerance);
}

TEST_CASE("4D convolutions and their gradients agree with dense ones") {
  std::uint32_t seed = 0;
  for (const Domain& domain : domains) {
    for (const Window& window : windows) {
      CAPTURE(++seed);
      Dense4D dense(seed);
      ConvSettings settings;
      settings.algorithm = seed % 5 % 2 == 0 ? Algorithm::on_the_fly : Algorithm::automatic;
      check_layer<double>(dense, dense.input(domain, 3, 2, 0.05), window, 3, settings, 1e-13);
    }
  }
}

TEMPLATE_TEST_CASE("every kernel sums a 4D layer exactly", "", float, half) {
  for (const Kernel kernel : available_kernels<TestType>(Instance())) {
    for (const Window& window : {windows[0], windows[4]}) {
      INFO(to_string(kernel));
      Dense4D dense(1, true);
      ConvSettings settings;
      settings.kernel = kernel;
      check_layer<TestType>(dense, dense.input(domains[0], 2, 40, 0.25), window, 64, settings, 0);
    }
  }
}

TEST_CASE("a 4D set that a GPU would sort convolves right") {
  Dense4D dense(2, true);
  check_layer<float>(dense, dense.input(Domain::bounded_4d(14), 1, 1, 0.9), windows[0], 1, {}, 0);
}

TEST_CASE("a 4D table holds the same neighbours when its rows are sorted") {
  const Instance exec;
  const auto set = random_tensor<float>(exec, 300, 1, {Domain::bounded_4d(6), 2}, 4).coords();
  const Geometry geometry = Geometry::submanifold_4d(3);
  const Values plain = download(KernelMap<>(exec, set, geometry).neighbors(exec));
  const auto hashed = detail::hashed_neighbors(exec, set, geometry, set);
  detail::TableMethod method;
  method.sorts_rows = true;
  const auto sorted = detail::build_table<DefaultDevice>(
      exec, hashed, hashed.rows, method,
      detail::make_fourth_relation(geometry, set.domain(), set.domain(), 2));
  const auto order = download<std::size_t>(sorted->order);
  CHECK(!std::is_sorted(order.begin(), order.end()));
  const Values table = download(sorted->table);
  Values found(plain.size());
  for (std::size_t i = 0; i < found.size(); ++i)
    found.at(order[i / 81] * 81 + i % 81) = table[i % 81 * sorted->pitch + i / 81];
  CHECK(found == plain);
}

TEST_CASE("4D pooling and its gradient agree with dense pooling") {
  const Instance exec;
  std::uint32_t seed = 100;
  for (const Domain& domain : domains) {
    for (const Window& window : {windows[0], windows[2], windows[4], windows[6], windows[9]}) {
      for (const bool is_max : {false, true}) {
        CAPTURE(++seed);
        Dense4D dense(seed);
        Grid& x = dense.input(domain, 2, 3, 0.2);
        Grid& y = is_max ? dense.max_pool(x, window) : dense.average_pool(x, window);
        dense.backward(y);

        const auto leaf = Variable<double>::leaf(exec, dense.to_sparse<double>(x));
        const auto pooled = is_max ? max_pool(exec, leaf, window.geometry())
                                   : average_pool(exec, leaf, window.geometry());
        check_close(field_4d(pooled.tensor()), y.field(y.values), 1e-14);
        const Variable<double> upstream(exec, upstream_of<double>(y, pooled.coords()));
        check_close(field_4d(gradient(exec, pooled, leaf, Tape::release, upstream).tensor()),
                    x.field(x.gradient), 1e-14);
      }
    }
  }
}

TEST_CASE("a background fills the window on the fourth axis, within the domain") {
  const auto x = tensor_4d({{0, 0, 0, 0, 0}, {0, 0, 0, 0, 2}}, {1, 2}, {Domain::bounded_4d(4)});
  ConvOptions<double> options;
  options.background = 7;
  const auto weights = upload<Weights4D<double>>(Values{1, 10, 100}, 1, 1, 1, 1, 3, 1);
  const auto y = convolve(Instance(), x, weights, Geometry::submanifold_4d({1, 1, 1, 3}), options);
  CHECK(values_of(y) == Values{10 + 700, 7 + 20 + 700});
}

TEST_CASE("a 4D output set with a capacity has the same rows, or says what it needs") {
  const Instance exec;
  const auto x = random_tensor<float>(exec, 50, 1, {Domain::bounded_4d(8), 2}, 3);
  for (const Window& window : {windows[4], windows[5]}) {
    const Cells4D exact = cells_4d(output_coords(exec, x.coords(), window.geometry()));
    CHECK(cells_4d(output_coords(exec, x.coords(), window.geometry(), 9000)) == exact);
    CHECK_FAILS(CapacityExceeded, std::to_string(exact.size()) + " rows are needed",
                output_coords(exec, x.coords(), window.geometry(), 5).rows(exec));
  }
}

TEST_CASE("layers refuse the wrong number of axes, kernel or level") {
  const Instance exec;
  const auto x = tensor_4d<float>({{0, 0, 0, 0, 0}}, {1}, {Domain::unbounded_4d()});
  const auto flat = make_tensor(on_x({0}), {1});
  const Weights4D<float> weights("weights", 1, 1, 1, 3, 2, 1);
  const Geometry geometry = Geometry::strided_4d({1, 1, 3, 2}, {1, 1, 1, 2});
  CHECK_FAILS(InvalidArgument, "geometry with 3 axes for a grid with 4",
              convolve(exec, x, unit_weights(3), Geometry::submanifold(3)));
  CHECK_FAILS(InvalidArgument, "geometry with 3 axes for a grid with 4", downsample(exec, x, 2));
  CHECK_FAILS(InvalidArgument, "geometry with 4 axes for a grid with 3",
              convolve(exec, flat, weights, geometry));
  CHECK_FAILS(InvalidArgument, "target with 3 axes",
              convolve(exec, x, weights, geometry, flat.coords()));
  CHECK_FAILS(InvalidArgument, "kernel size (1, 1, 3, 2), expected (1, 1, 2, 3)",
              convolve(exec, x, weights, Geometry::submanifold_4d({1, 1, 2, 3})));
  CHECK_FAILS(InvalidArgument, "stride (1, 1, 1, 1), expected (1, 1, 1, 2)",
              convolve(exec, x, weights, geometry, x.coords()));
  CHECK_FAILS(InvalidArgument, "on axis 3, expected one that divides",
              geometry.output_domain(Domain::periodic_4d(5)));
  CHECK_FAILS(InvalidArgument, "dilation 0 on axis 3", Geometry::submanifold_4d(3, {1, 1, 1, 0}));
}

}  // namespace
}  // namespace lacuna::test
