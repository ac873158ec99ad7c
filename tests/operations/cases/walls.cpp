// Walls and backgrounds, in convolutions, pooling and resampling.

#include "operations/dense_field.hpp"

namespace lacuna::test {
namespace {

constexpr Domain box = Domain::bounded({6, 7, 8});

/// For three channels, with every kind of wall, and one face that is zero.
Walls mixed_walls() {
  Walls walls;
  walls.set(0, {Wall::odd(), Wall::even(), Wall::even()});
  walls.set(1, Side::low, {Wall::constant(0.6), Wall::odd(-0.4), Wall::zero()});
  walls.set(2, Side::low, {Wall::odd(0.2)}).set(2, Side::high, {Wall::even()});
  return walls;
}

void add_layer(Cases& cases, const char* name, const Geometry& geometry, const Walls& walls,
               const Background& background = {}, const Domain& domain = box, int channels = 3) {
  RecordedConvOptions<double> options;
  options.walls = walls;
  options.background = background;
  cases.push_back({"convolve",
                   name,
                   {on_grid(channels), parameter(2 * geometry.taps(), channels).between(-0.3, 0.3)},
                   NETWORK(convolve(exec, x[0], x[1], geometry, options)),
                   REFERENCE(convolved(DenseField{x.parts[0], walls, background}.windows(geometry),
                                       x[1], geometry)),
                   Match::bits,
                   domain});
}

void add_layers(Cases& cases) {
  const Geometry same = Geometry::submanifold(3);
  add_layer(cases, "with walls", same, mixed_walls());
  add_layer(cases, "strided with walls", Geometry::strided(3, 2, 1), mixed_walls());
  add_layer(cases, "transposed with walls", Geometry::transposed({4, 1, 3}, {2, 1, 2}, {1, 0, 0}),
            mixed_walls());
  add_layer(cases, "with a background for each channel", Geometry::submanifold({3, 1, 2}), {},
            Background::by_channel({0.5, 0, -1}),
            {Axis::periodic(6), Axis::bounded(7), Axis::unbounded()});
  add_layer(cases, "with a signed background and walls", same,
            Walls().set(1, {Wall::even(), Wall::odd(), Wall::constant(1)}),
            Background::with_sign({1, 0.5, 0}),
            {Axis::periodic(6), Axis::bounded(7), Axis::unbounded()});
  add_layer(cases, "with a window that is wider than the domain",
            Geometry::submanifold({7, 1, 1}, {2, 1, 1}),
            Walls().set(0, Side::low, {Wall::odd(0.1)}).set(0, Side::high, {Wall::even()}), 0.3,
            Domain::bounded({2, 11, 12}));
  std::vector<Wall> many;
  many.reserve(19);
  for (int c = 0; c < 19; ++c) many.push_back(c % 3 == 0 ? Wall::even() : Wall::odd(0.02 * c));
  add_layer(cases, "with walls for many channels", Geometry::submanifold({1, 3, 1}),
            Walls().set(1, many), {}, box, 19);
}

/// Trilinear interpolation is a transposed convolution with a tent on each axis.
Field upsampled_by_two(const DenseField& coarse, const Cells& target) {
  const Geometry tents = Geometry::transposed(4, 2, 1);
  std::vector<Index3> taps;
  taps.reserve(64);
  for (int tap = 0; tap < 64; ++tap) taps.emplace_back(tap / 16, tap / 4 % 4, tap % 4);
  Field y;
  for (const auto& [cell, window] : coarse.windows(tents, taps, target)) {
    Values& sums = y[cell] = Values(3);
    for (const Tap& tap : window) {
      double weight = 1;
      for (int a = 0; a < 3; ++a) weight *= taps[tap.index][a] % 3 == 0 ? 0.25 : 0.75;
      for (int c = 0; c < 3; ++c) sums[c] += weight * tap.row[c];
    }
  }
  return y;
}

void add_resampling(Cases& cases) {
  const Geometry down = Geometry::strided(3, 2, 1);
  const Walls walls = mixed_walls();
  const auto pooled = [=](const Frame& x, Reduction reduction) {
    return pooled_windows(DenseField{x.parts[0], walls}.windows(down), 3, reduction);
  };
  cases.push_back({"max_pool",
                   "with walls",
                   {on_grid(3)},
                   NETWORK(max_pool(exec, x[0], down, std::nullopt, walls)),
                   REFERENCE(pooled(x, Reduction::max)),
                   Match::bits,
                   box});
  cases.push_back({"average_pool",
                   "with walls",
                   {on_grid(3)},
                   NETWORK(average_pool(exec, x[0], down, Divisor::active, walls)),
                   REFERENCE(pooled(x, Reduction::mean)),
                   Match::bits,
                   box});
  const Geometry flat = Geometry::strided({4, 1, 1}, 2, {1, 0, 0});
  const std::vector<Index3> line = {{0, 0, 0}, {1, 0, 0}, {2, 0, 0}, {3, 0, 0}};
  cases.push_back({"unpool",
                   "with walls",
                   {on_grid(3, 2), on_grid(1).without_gradient()},
                   NETWORK(unpool(exec, x[0], flat, x[1].coords(), Divisor::active, walls)),
                   REFERENCE(pooled_windows(
                       DenseField{x.parts[0], walls}.windows(flat.inverse(), line, x.order(1)), 3,
                       Reduction::mean)),
                   Match::bits,
                   box});
  const Background background = Background::by_channel({0.5, 0, -1});
  cases.push_back({"upsample",
                   "with walls and a background",
                   {on_grid(3, 2), on_grid(1).without_gradient()},
                   NETWORK(upsample(exec, x[0], 2, x[1].coords(), Interpolation::trilinear_zeros,
                                    walls, background)),
                   REFERENCE(upsampled_by_two({x.parts[0], walls, background}, x.order(1))),
                   Match::bits,
                   box});
}

void add_chain(Cases& cases) {
  const Geometry same = Geometry::submanifold({1, 3, 3});
  const Geometry point = Geometry::submanifold(1);
  RecordedConvOptions<double> options;
  options.walls = Wall::odd(0.2);
  cases.push_back(
      {"",
       "a residual block with walls that is wide enough for int8",
       {on_grid(3), parameter(8, 3).between(-0.4, 0.4), parameter(8 * 9, 8).between(-0.4, 0.4)},
       [=](const Instance& exec, const Inputs& x) {
         const Value y = linear(exec, x[0], x[1]);
         return relu(convolve(exec, y, x[2], same, options) + y);
       },
       [=](const Frame& x) {
         const Frame::Part y{convolved(x[0], box, x[1], point), {}, 8, box};
         const Field z = convolved(DenseField{y, options.walls}.windows(same), x[2], same);
         return zipped(z, y.field, [](double a, double b) { return std::max(a + b, 0.0); });
       },
       Match::bits,
       box});
}

}  // namespace

CASES(walls) {
  add_layers(cases);
  add_resampling(cases);
  add_chain(cases);
}

}  // namespace lacuna::test
