#include "support/catch.hpp"
#include "support/conv_case.hpp"

#include <cmath>
#include <map>
#include <numeric>

namespace lacuna::test {

TEST_CASE("a tensor shares row-major features and copies others") {
  const auto cells = upload_cells(on_x({4, 1}));
  const auto values = upload<Matrix<float>>(Values{1, 2, 3, 4, 5, 6}, 2, 3);
  const auto x = make_sparse_tensor(Instance(), cells, values);
  CHECK(x.features().data() == values.data());

  const Kokkos::View<float**, Kokkos::LayoutLeft> by_column(values.data(), 2, 3);
  CHECK(values_of(make_sparse_tensor(Instance(), cells, by_column)) == Values{1, 3, 5, 2, 4, 6});
  const auto two_columns = Kokkos::subview(values, Kokkos::ALL, std::make_pair(1, 3));
  const auto on_same_set = make_sparse_tensor(Instance(), x.coords(), two_columns);
  CHECK(values_of(on_same_set) == Values{2, 3, 5, 6});
  CHECK(same_coords(on_same_set, x));
}

TEST_CASE("features and coordinates are replaced if their rows agree") {
  const auto x = make_tensor(on_x({4, 1}), {1, 2});
  const auto wider = x.with_features(Matrix<float>("wider", 2, 5));
  CHECK(same_coords(wider, x));
  CHECK(wider.channels() == 5);
  const auto moved = x.with_coords(Instance(), make_set(on_x({8, 9})));
  CHECK_FALSE(same_coords(moved, x));
  CHECK(moved.features().data() == x.features().data());
  CHECK_FAILS(InvalidArgument, "got 3 rows of features, expected 2",
              x.with_features(Matrix<float>("f", 3, 1)));
  CHECK_FAILS(InvalidArgument, "1 active rows, expected 2",
              x.with_coords(Instance(), make_set(on_x({0}))));
  CHECK_FAILS(InvalidArgument, "got 0 channels", x.with_features(Matrix<float>("f", 2, 0)));
}

TEST_CASE("copies to the host and back keep rows and shared identity") {
  const Instance exec;
  const auto x = random_tensor<bfloat16>(exec, 40, 3, {Domain::periodic(5), 2, 4}, 1);
  const auto host = to_host(exec, x);
  CHECK(download(host.features()) == values_of(x));
  CHECK(same_coords(host, to_host(exec, convert<float>(exec, x))));
  const auto back = to_device(exec, host);
  CHECK(values_of(back) == values_of(x));
  CHECK(same_coords(back, x));
  CHECK(download(host.coords().coordinates()) == download(x.coords().coordinates()));
  CHECK(host.coords().domain() == Domain::periodic(5));
  CHECK(host.coords().batch_size() == 2);
  CHECK(host.coords().stride() == 4);
}

TEMPLATE_TEST_CASE("repeated coordinates are an error or merged by policy", "", float, half) {
  const auto merge = [](Repeats repeats, const Values& values = {1, 7, 3}) {
    return values_of(make_sparse_tensor(Instance(),
                                        upload_cells({{0, 1, 1, 1}, {0, 0, 0, 0}, {0, 1, 1, 1}}),
                                        upload<Matrix<TestType>>(values, 3, 1), {}, repeats));
  };
  CHECK_FAILS(InvalidArgument, "(0, 1, 1, 1), is a repeated", merge(Repeats::error));
  CHECK(merge(Repeats::sum) == Values{4, 7});
  CHECK(merge(Repeats::mean) == Values{2, 7});
  CHECK(merge(Repeats::first) == Values{1, 7});
  CHECK(merge(Repeats::max) == Values{3, 7});
  CHECK(merge(Repeats::max, {-3, 0, -1}) == Values{-1, 0});
  CHECK(std::isnan(merge(Repeats::max, {NAN, 0, 1})[0]));
  CHECK(std::isnan(merge(Repeats::max, {1, 0, NAN})[0]));
  CHECK_FAILS(InvalidArgument, "row 2, (0, 9, 0, 0), is outside",
              make_sparse_tensor(Instance(), upload_cells(on_x({1, 1, 9})),
                                 Matrix<TestType>("f", 3, 1), {Domain::bounded(4)}, Repeats::sum));
}

TEST_CASE("many repeats are summed in row order") {
  std::mt19937 random(1);
  Cells cells;
  Values values;
  Cells distinct;
  Values sums;
  std::map<Cell, std::size_t> places;
  for (int row = 0; row < 5000; ++row) {
    cells.push_back({0, pick(random, 0, 3) * pick(random, 0, 30), 0, 0});
    values.push_back(1.0 / pick(random, 1, 1000));
    if (places.emplace(cells.back(), sums.size()).second) {
      distinct.push_back(cells.back());
      sums.push_back(0);
    }
    sums[places[cells.back()]] += values.back();
  }
  const auto x = make_sparse_tensor(Instance(), upload_cells(cells),
                                    upload<Matrix<double>>(values, 5000, 1), {}, Repeats::sum);
  CHECK(cells_of(x.coords()) == distinct);
  CHECK(values_of(x) == sums);
}

TEST_CASE("a random tensor is distinct and uniform and the same on every backend") {
  const SetOptions options{Domain::bounded({5, 7, 11}), 2};
  const auto x = random_tensor<float>(Instance(), 385, 16, options, 9);
  CHECK(make_set(cells_of(x.coords()), options).batch_counts(Instance()) ==
        std::vector<std::int64_t>{385, 385});
  const Values values = values_of(x);
  const auto count = static_cast<double>(values.size());
  CHECK(std::abs(std::accumulate(values.begin(), values.end(), 0.0)) < 4 * std::sqrt(count / 3));
  CHECK(std::abs(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count -
                 1.0 / 3) < 0.02);

  const auto on_host = random_tensor<float, HostDevice>(Exec<HostDevice>(), 385, 16, options, 9);
  CHECK(download(on_host.features()) == values);
  CHECK(download(on_host.coords().coordinates()) == download(x.coords().coordinates()));
  CHECK(cells_of(random_tensor<float>(Instance(), 385, 16, options, 10).coords()) !=
        cells_of(x.coords()));
  CHECK_FAILS(InvalidArgument, "expected 0 to 385",
              random_tensor<float>(Instance(), 386, 1, options, 1));
  CHECK_FAILS(InvalidArgument, "axis 0 is unbounded",
              random_tensor<float>(Instance(), 1, 1, {}, 1));
}

TEMPLATE_TEST_CASE("add and activate agree with float64", "", double, float, half, bfloat16) {
  using T = TestType;
  const Instance exec;
  const auto a = random_tensor<T>(exec, 101, 7, {Domain::bounded(6)}, 1);
  const auto b = random_tensor<T>(exec, 101, 7, {Domain::bounded(6)}, 2);
  const Values x = values_of(a);
  const Values y = values_of(b);
  const double roundoff =
      sizeof(T) == 8 ? 0x1p-50
                     : (sizeof(T) == 4 ? 0x1p-21 : (std::is_same_v<T, half> ? 0x1p-11 : 0x1p-8));
  const auto worst_error = [&](const SparseTensor<T>& got, const auto& expected) {
    const Values values = values_of(got);
    double worst = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double error = std::abs(values.at(i) - expected(i));
      if (!(error <= worst)) worst = std::isnan(error) ? HUGE_VAL : error;
    }
    return worst;
  };
  CHECK(worst_error(add(exec, a, b.with_coords(Instance(), a.coords())),
                    [&](auto i) { return x[i] + y[i]; }) <= roundoff);
  CHECK(worst_error(activate(exec, a, Activation::relu()),
                    [&](auto i) { return std::max(x[i], 0.0); }) == 0);
  CHECK(worst_error(activate(exec, a, Activation::leaky_relu(0.1)),
                    [&](auto i) { return std::max(x[i], 0.1 * x[i]); }) <= roundoff);
  CHECK(worst_error(activate(exec, a, Activation::sigmoid()),
                    [&](auto i) { return 1 / (1 + std::exp(-x[i])); }) <= roundoff);
  CHECK_FAILS(InvalidArgument, "different coordinate sets", combine(exec, a, b, Binary::add));
  CHECK_FAILS(InvalidArgument, "7 and 2 channels",
              add(exec, a, a.with_features(Matrix<T>("f", 101, 2))));
}

TEST_CASE("collated samples come back as views") {
  const Instance exec;
  const auto pair = make_tensor({{0, 5, 0, 0}, {1, 6, 0, 0}}, {3, 4}, {{}, 2});
  const auto batch = collate<float, DefaultDevice>(
      exec, {make_tensor(on_x({5, 2}), {1, 2}), make_tensor({}, {}), pair});
  CHECK(cells_of(batch.coords()) == Cells{{0, 5, 0, 0}, {0, 2, 0, 0}, {2, 5, 0, 0}, {3, 6, 0, 0}});
  CHECK(values_of(batch) == Values{1, 2, 3, 4});
  CHECK(batch.coords().batch_size() == 4);
  CHECK(sample(exec, batch, 1).rows(exec) == 0);
  CHECK(sample(exec, batch, 2).features().data() == batch.features().data() + 2);
  CHECK(cells_of(sample(exec, batch, 2).coords()) == on_x({5}));
  CHECK(same_coords(sample(exec, batch, 0), sample(exec, add(exec, batch, batch), 0)));
  CHECK_FAILS(InvalidArgument, "batch index 4", sample(exec, batch, 4));
  CHECK_FAILS(InvalidArgument, "no samples", collate<float, DefaultDevice>(exec, {}));
  CHECK_FAILS(
      InvalidArgument, "sample 1 has 1 channels, domain [0, 3)",
      collate<float, DefaultDevice>(exec, {pair, make_tensor({}, {}, {Domain::bounded(3)})}));
}

TEST_CASE("an interleaved sample is gathered") {
  const auto x =
      make_tensor({{2, 0, 0, 0}, {0, 1, 0, 0}, {2, 2, 0, 0}}, {4, 40, 1, 10, 6, 60}, {{}, 4}, 2);
  CHECK(values_of(sample(Instance(), x, 2)) == Values{4, 40, 6, 60});
  CHECK(cells_of(sample(Instance(), x, 2).coords()) == on_x({0, 2}));
}

TEMPLATE_TEST_CASE("dense grids hold each row at its cell", "", double, half) {
  const Instance exec;
  const Cells cells = {{1, 1, 2, 3}, {0, 0, 1, 0}, {1, 0, 0, 2}};
  const auto x =
      make_tensor<TestType>(cells, {1, 2, 0, 4, -0.0, 0}, {Domain::bounded({2, 3, 4}), 3}, 2);
  for (const Channels layout : {Channels::first, Channels::last}) {
    const auto dense = to_dense(exec, x, layout);
    const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), dense);
    const auto at = [&](const Cell& c, int channel) -> double {
      return layout == Channels::first ? host(c[0], channel, c[1], c[2], c[3])
                                       : host(c[0], c[1], c[2], c[3], channel);
    };
    CHECK(Values{at(cells[0], 0), at(cells[0], 1), at(cells[1], 1)} == Values{1, 2, 4});
    const Values all = download(dense);
    CHECK(std::count(all.begin(), all.end(), 0.0) == 3 * 2 * 24 - 3);

    const auto back = from_dense(exec, dense, layout);
    CHECK(cells_of(back.coords()) == Cells{cells[1], cells[0]});
    CHECK(values_of(back) == Values{0, 4, 1, 2});
    CHECK(back.coords().domain() == x.coords().domain());
    CHECK(back.coords().batch_size() == 3);
  }
  CHECK_FAILS(InvalidArgument, "axis 0 is unbounded",
              to_dense(exec, make_tensor<TestType>({}, {})));
  CHECK_FAILS(InvalidArgument, "extent 0 on axis 2",
              from_dense(exec, Dense<TestType>("d", 1, 1, 0, 1, 1)));
}

}  // namespace lacuna::test
