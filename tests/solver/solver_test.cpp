// Worked examples, modules and refusals. The dense references are in tests/operations/cases.

#include "support/fields.hpp"

namespace lacuna::test {
namespace {

constexpr Domain line = {Axis::bounded(4), Axis::unbounded(), Axis::unbounded()};

/// What each cell reads at one offset along axis 0.
Values shifted(const SparseTensor<double>& x, int offset, const Walls& walls,
               const Background& background = {}) {
  ConvOptions<double> options;
  options.walls = walls;
  options.background = background;
  return values_of(convolve(Instance(), x, unit_weights<double>(1),
                            Geometry::stencil({{offset, 0, 0}}), options));
}

Walls on_axis_0(const Wall& wall) { return Walls().set(0, {wall}); }

/// A box of cells with the field 1 + 2 x - 3 y + 5 z, where cells of stride 1 have size 1.
SparseTensor<double> linear_field(int low, int high, const SetOptions& options) {
  Cells cells;
  Values values;
  const int side = high - low;
  const auto centre = [&](int at) { return (at + 0.5) * options.stride[0]; };
  for (int i = 0; i < side * side * side; ++i) {
    const Cell& cell =
        cells.emplace_back(Cell{0, low + i / (side * side), low + i / side % side, low + i % side});
    values.push_back(1 + 2 * centre(cell[1]) - 3 * centre(cell[2]) + 5 * centre(cell[3]));
  }
  return make_tensor<double>(cells, values, options);
}

}  // namespace

TEST_CASE("each kind of wall and background gives the values of a worked example") {
  const auto x = make_tensor<double>(on_x({0, 1, 2, 3}), {1, 2, 3, 4}, {line});
  CHECK(shifted(x, -2, {}) == Values{0, 0, 1, 2});
  CHECK(shifted(x, -2, on_axis_0(Wall::constant(7))) == Values{7, 7, 1, 2});
  CHECK(shifted(x, -2, on_axis_0(Wall::even())) == Values{2, 1, 1, 2});
  CHECK(shifted(x, 2, on_axis_0(Wall::odd())) == Values{3, 4, -4, -3});
  CHECK(shifted(x, 2, on_axis_0(Wall::odd(4.5))) == Values{3, 4, 5, 6});

  const auto band = make_tensor<double>(on_x({1, 2}), {-0.5, 0.5}, {line});
  CHECK(shifted(band, -1, {}, Background::with_sign({3})) == Values{-3, -0.5});
  CHECK(shifted(band, 1, {}, Background::with_sign({3})) == Values{0.5, 3});
  CHECK(shifted(band, -2, on_axis_0(Wall::odd()), Background::with_sign({3})) == Values{3, -3});

  ConvOptions<double> options;
  options.walls = on_axis_0(Wall::even());
  options.algorithm = Algorithm::on_the_fly;
  const Index3 three(3, 1, 1);
  CHECK(values_of(convolve(Instance(), x, unit_weights<double>(three), Geometry::submanifold(three),
                           options)) == Values{4, 6, 9, 11});
  nn::Upsample<double> finer({2, 1, 1}, Interpolation::trilinear, on_axis_0(Wall::odd(0.5)));
  CHECK(values_of(finer(Instance(), x).tensor()) ==
        Values{0.75, 1.25, 1.75, 2.25, 2.75, 3.25, 3.75, 2.25});

  const auto huge = make_tensor<double>(on_x({0}), {HUGE_VAL}, {line});
  CHECK(shifted(huge, -1, on_axis_0(Wall::constant(7))) == Values{7});
}

TEST_CASE("a padded set is cached whatever the values of its walls") {
  const Instance exec;
  const auto x = padded_tensor<double>(1, 90, 2, {Domain::bounded(5)});
  const Geometry cross = Geometry::cross();
  const auto padded = [&](const Wall& wall) { return pad(exec, x, cross, x.coords(), wall); };
  const auto first = padded(Wall::odd(1));
  CHECK(same_coords(first, padded(Wall::constant(2))));
  CHECK(same_coords(x, padded(Wall::zero())));
  x.coords().clear_cache();
  CHECK_FALSE(same_coords(first, padded(Wall::odd(1))));

  const auto mirrored = padded(Wall::odd());
  const auto upstream = padded_like<double>(2, mirrored.coords(), 2);
  const auto back = pad_gradient(exec, upstream, x.coords(), Wall::odd());
  CHECK(std::abs(item(exec, dot(exec, back, x)) - item(exec, dot(exec, upstream, mirrored))) <
        1e-12);
  CHECK_FAILS(InvalidArgument, "did not make", pad_gradient(exec, first, x.coords(), Wall::even()));
}

TEST_CASE("a tap set equals the whole window with zeros, for every algorithm") {
  const Instance exec;
  const auto x = padded_tensor<double>(4, 300, 1);
  const Geometry whole = Geometry::submanifold(5);
  // More taps than one launch looks up, in an order that is its own mirror and in one that is not.
  std::vector<Index3> taps;
  Values dense(125);
  for (int tap = 0; tap < 125; ++tap) {
    if (std::abs(tap - 62) % 3 == 1) continue;
    taps.push_back(whole.tap(tap));
    dense[tap] = 1;
  }
  const auto expected = convolve(exec, x, upload<Weights<double>>(dense, 1, 5, 5, 5, 1), whole);
  for (const Algorithm algorithm : {Algorithm::on_the_fly, Algorithm::precomputed}) {
    const Geometry chosen = whole.with_taps(taps);
    ConvOptions<double> options;
    options.algorithm = algorithm;
    check_field(convolve(exec, x, unit_weights<double>(chosen.filter_shape()), chosen, options),
                field_of(expected), 64);
    CHECK(KernelMap<>(exec, x.coords(), chosen).neighbors(exec).extent(1) == taps.size());
    std::swap(taps[0], taps[5]);
  }
  CHECK(Geometry::cross({0, 0, 1}) == Geometry::submanifold({1, 1, 3}));
  CHECK(Geometry::cross({0, 2, 2}).taps() == 9);
  CHECK(Geometry::cross() != Geometry::submanifold(3));
}

TEST_CASE("weights for each cell reach along a fourth axis") {
  const Instance exec;
  const Values cells = {0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  const CoordinateSet<> set(exec, upload<Matrix<std::int32_t>>(cells, 2, 5),
                            {Domain::unbounded_4d()});
  const SparseTensor<double> x(set, upload<Matrix<double>>(Values{1, 10}, 2, 1));
  const SparseTensor<double> weights(set, upload<Matrix<double>>(Values{1, 2, 3, 4, 5, 6}, 2, 3));
  CHECK(values_of(convolve_per_cell(exec, x, weights, Geometry::submanifold_4d({1, 1, 1, 3}))) ==
        Values{32, 54});
}

TEST_CASE("a tap set can be assembled as a matrix") {
  const Instance exec;
  const KernelMap<> map(exec, make_set(on_x({0, 1, 2})), Geometry::stencil({{1, 0, 0}, {0, 0, 0}}));
  const auto matrix =
      assemble_convolution(exec, map, upload<Weights<double>>(Values{5, 7}, 1, 1, 1, 2, 1));
  CHECK(download(matrix.values()) == Values{7, 5, 7, 5, 7});
}

TEST_CASE("modules keep their taps and walls when folded, pruned and saved") {
  const Instance exec;
  const auto make = [](const Walls& walls, const Geometry& geometry) {
    nn::ConvConfig config;
    config.walls = walls;
    config.background = Background::with_sign({0.5});
    return nn::Sequential<float>(
        nn::Convolution<float>(16, 16, geometry, config), nn::BatchNorm<float>(16),
        nn::AvgPool3D<float>(Geometry::strided(3, 2, 1), Divisor::active, walls));
  };
  const auto x = padded_tensor<float>(5, 80, 16, {Domain::bounded(5)});
  auto network = make(Wall::odd(), Geometry::cross());
  network.eval();
  const auto with_walls = field_of(network(exec, x).tensor());
  auto plain = make({}, Geometry::cross());
  plain.eval();
  plain.load_state(exec, network.state(exec));
  CHECK(field_of(plain(exec, x).tensor()) != with_walls);

  CHECK(network.prune_2_4(exec) == 1);
  const Field expected = field_of(network(exec, x).tensor());
  const Checkpoint saved = make_checkpoint(exec, network);
  check_field((*rebuild<float>(exec, saved))(exec, x).tensor(), expected, 64);
  network.fold_batch_norms(exec);
  check_field(network(exec, x).tensor(), expected, 64);

  auto even = make(Wall::even(), Geometry::cross());
  // It has never run, so nothing says what its domain is.
  CHECK_THAT(make_checkpoint(exec, even).graph.reason, mentions("which is unbounded"));
  CHECK_FAILS(InvalidArgument, "Wall::Kind on the low face of axis 0",
              even.load_settings(saved.settings, false));
  auto other = make(Wall::odd(), Geometry::submanifold(3).with_taps(
                                     {1, {1, 0, 1}, {1, 1, 0}, 0, {1, 1, 2}, {1, 2, 1}, 2}));
  CHECK_FAILS(InvalidArgument, "tap 0", other.load_settings(saved.settings, false));
}

TEST_CASE("an inverse layer has a whole window after a layer with a tap set") {
  const Instance exec;
  const auto x = padded_tensor<float>(6, 40, 1);
  nn::Convolution<float> down(1, 1, Geometry::strided(2, 2).with_taps({0, 1}));
  nn::SparseInverseConv3D<float> up(1, 1, 2);
  CHECK(up(exec, down(exec, x)).channels() == 1);
}

TEST_CASE("refinement is conservative, and exact for a linear field") {
  const Instance exec;
  const SetOptions fine_grid{Domain::bounded(12)};
  const auto coarse = linear_field(0, 4, {Domain::bounded(4), 1, 3});
  const auto fine = linear_field(1, 8, fine_grid);
  CHECK(check_hierarchy(exec, std::vector{coarse.coords(), fine.coords()}) ==
        std::vector<Index3>{3});
  check_field(surround_with_coarse(exec, fine, Geometry::submanifold(3), fine.coords(), coarse),
              field_of(linear_field(0, 9, fine_grid)), 256);

  const auto rough = padded_like<double>(7, coarse.coords(), 1);
  const auto children = prolong(exec, rough, linear_field(0, 12, fine_grid).coords());
  check_field(restrict_to(exec, children, coarse), field_of(rough), 64);
}

TEST_CASE("bad taps, walls and levels are refused by name") {
  const Instance exec;
  const Geometry cube = Geometry::submanifold(3);
  CHECK_FAILS(InvalidArgument, "empty tap set", Geometry::stencil({}));
  CHECK_FAILS(InvalidArgument, "repeats", Geometry::stencil({{1, 0, 0}, {1, 0, 0}}));
  CHECK_FAILS(InvalidArgument, "the tap (3, 0, 0)", cube.with_taps({{3, 0, 0}}));
  CHECK_FAILS(InvalidArgument, "4 axes", Geometry::submanifold_4d(3).with_taps({0}));
  CHECK_FAILS(InvalidArgument, "the offset", Geometry::cross(1 << 30));
  CHECK_FAILS(InvalidArgument, "axis 3", Walls().set(3, {Wall::even()}));
  CHECK_FAILS(InvalidArgument, "finite", Walls(Wall::constant(NAN)));

  const auto x = make_tensor<double>(on_x({0, 1}), {1, 2}, {line});
  CHECK_FAILS(InvalidArgument, "for a tap set",
              convolve(exec, x, unit_weights<double>(3), Geometry::cross()));
  CHECK_FAILS(InvalidArgument, "convolve_per_cell: got weights of 1 channels",
              convolve_per_cell(exec, x, x, Geometry::cross()));
  CHECK_FAILS(InvalidArgument, "axis 1, which is unbounded", shifted(x, 1, Wall::even()));
  CHECK_FAILS(InvalidArgument, "walls for 2 channels",
              shifted(x, 1, Walls().set(0, {Wall::even(), Wall::odd()})));
  CHECK_FAILS(InvalidArgument, "background for 2",
              shifted(x, 1, {}, Background::by_channel({1, 2})));
  CHECK_FAILS(InvalidArgument, "126 extents", shifted(x, 600, on_axis_0(Wall::even())));
  CHECK_FAILS(InvalidArgument, "a sign",
              pad(exec, x, Geometry::submanifold(1), make_set(on_x({3}), {line}), {},
                  Background::with_sign({1})));
  const CoordinateSet<> events(exec, upload<Matrix<std::int32_t>>(Values(5), 1, 5),
                               {Domain::bounded_4d(2)});
  CHECK_FAILS(InvalidArgument, "4 axes",
              pad(exec, SparseTensor<double>(events, upload<Matrix<double>>(Values{1}, 1, 1)),
                  Geometry::submanifold_4d(3), events, Wall::even()));

  const auto fine = make_set(on_x({5}), {Domain::bounded(12), 1, 2});
  const auto check_below = [&](int extent, int stride) {
    check_hierarchy(exec,
                    std::vector{make_set(on_x({0}), {Domain::bounded(extent), 1, stride}), fine});
  };
  CHECK_FAILS(InvalidArgument, "whole ratios", check_below(8, 3));
  CHECK_FAILS(InvalidArgument, "expected [0, 6)", check_below(5, 4));
  CHECK_FAILS(InvalidArgument, "(0, 5, 0, 0) lies in no active coarse cell", check_below(6, 4));
}

}  // namespace lacuna::test
