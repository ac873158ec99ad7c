#include "support/fields.hpp"

namespace lacuna::test {

TEST_CASE("raw pointers are read as row-major arrays, and checked") {
  const Instance exec;
  const auto cells = upload_cells(on_x({0, 1, 5}));
  const auto values = upload<Matrix<double>>(Values{1, 2, 3, 4, 5, 6}, 3, 2);
  const auto x = make_sparse_tensor(exec, cells.data(), values.data(), 3, 2);
  CHECK(field_of(x) ==
        Field{{{0, 0, 0, 0}, {1, 2}}, {{0, 1, 0, 0}, {3, 4}}, {{0, 5, 0, 0}, {5, 6}}});
  const double* const constant = values.data();
  CHECK(values_of(make_sparse_tensor(exec, cells.data(), constant, 2, 3)) == values_of(x));
  CHECK_FAILS(InvalidArgument, "-1 rows", make_sparse_tensor(exec, cells.data(), constant, -1, 2));
  CHECK_FAILS(InvalidArgument, "null pointer",
              make_sparse_tensor(exec, cells.data(), static_cast<float*>(nullptr), 3, 2));
}

TEST_CASE("absent cells take the background, as if the grid were filled with it") {
  const Instance exec;
  const SetOptions options{{Axis::periodic(6), Axis::bounded(7), Axis::bounded(5)}, 2};
  const auto x = padded_tensor<double>(3, 60, 2, options);
  Field filled = field_of(x);
  for (int i = 0; i < 2 * 6 * 7 * 5; ++i)
    filled.insert({{i / 210, i / 35 % 6, i / 5 % 7, i % 5}, {-2.5, -2.5}});
  Cells cells;
  Values values;
  for (const auto& [cell, row] : filled) {
    cells.push_back(cell);
    values.insert(values.end(), row.begin(), row.end());
  }
  const auto full = make_tensor<double>(cells, values, options, 2);
  check_field(reindex(exec, x, full.coords(), -2.5), filled, 0);
  CHECK(values_of(minimum(exec, make_tensor(on_x({0, 1}), {1, 3}),
                          make_tensor(on_x({1, 2}), {2, 9}), Join::outer, 5)) == Values{1, 2, 5});

  ConvOptions<double> with_background;
  with_background.background = -2.5;
  for (const Geometry& geometry :
       {Geometry::submanifold(3), Geometry::submanifold({2, 1, 4}, 2), Geometry::strided(3, 2, 1),
        Geometry::strided(3, 2, 0, 1, Support::floor), Geometry::transposed(3, 2, 1)}) {
    const Index3 k = geometry.kernel();
    const Weights<double> weights("weights", 3, k[0], k[1], k[2], 2);
    fill_random(exec, weights, 1);
    const auto y = convolve(exec, x, weights, geometry, with_background);
    CHECK(same_coords(y.coords(), output_coords(exec, x.coords(), geometry)));
    check_field(y, field_of(convolve(exec, full, weights, geometry, y.coords())), 0);
  }
  CHECK_FAILS(InvalidArgument, "background",
              remap(exec, x, sample_map(exec, x.coords(), Divisor::none), 1));
}

TEST_CASE("a layer keeps its background when folded") {
  const Instance exec;
  nn::ConvConfig config = nn::no_bias;
  config.background = 10;
  nn::Sequential<float> network(nn::SubMConv3D<float>(1, 1, {3, 1, 1}, config));
  network.load_state(exec, {{"0.weight", nn::Array(std::vector<float>{1, 1, 1}, {1, 3, 1, 1, 1})}});
  const auto x = make_tensor(on_x({0, 1, 5}), {1, 2, 4});
  CHECK(values_of(network(exec, x).tensor()) == Values{13, 13, 24});
  network.fold_batch_norms(exec);
  CHECK(values_of(network(exec, x).tensor()) == Values{13, 13, 24});
}

}  // namespace lacuna::test
