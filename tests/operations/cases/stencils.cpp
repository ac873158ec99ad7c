// Tap sets, and convolutions whose weights come from each cell.

#include "operations/dense_field.hpp"

namespace lacuna::test {
namespace {

using Taps = std::vector<Index3>;

Taps seven_points() {
  return {{0, 1, 1}, {1, 0, 1}, {1, 1, 0}, {1, 1, 1}, {1, 1, 2}, {1, 2, 1}, {2, 1, 1}};
}

/// `geometry` must have these taps of the window of `whole`.
void add_layer(Cases& cases, const char* name, const Geometry& geometry, const Geometry& whole,
               const Taps& taps) {
  // Of its geometry, convolved() reads only the number of taps.
  const Geometry as_many = Geometry::submanifold({1, 1, static_cast<int>(taps.size())});
  cases.push_back(
      {"convolve",
       name,
       {on_grid(3), parameter(2 * as_many.taps(), 3).between(-0.4, 0.4)},
       NETWORK(convolve(exec, x[0], x[1], geometry)),
       REFERENCE(convolved(DenseField{x.parts[0]}.windows(whole, taps), x[1], as_many))});
}

void add_tap_sets(Cases& cases) {
  add_layer(cases, "with a cross", Geometry::cross(), Geometry::submanifold(3), seven_points());
  add_layer(cases, "with a one-sided stencil",
            Geometry::stencil({{0, 0, 0}, {-2, 0, 0}, {0, 1, 0}}), Geometry::submanifold({5, 3, 1}),
            {{2, 1, 0}, {0, 1, 0}, {2, 2, 0}});
  const Taps some = {{2, 0, 1}, {0, 0, 0}, {1, 1, 1}, {1, 2, 0}};
  const Geometry down = Geometry::strided(3, 2, 1);
  add_layer(cases, "strided with a tap set", down.with_taps(some), down, some);
  const Geometry up = Geometry::transposed({3, 3, 2}, {2, 1, 2}, {1, 1, 0});
  add_layer(cases, "transposed with a tap set", up.with_taps(some), up, some);
  cases.push_back({"average_pool",
                   "over a cross",
                   {on_grid(3)},
                   NETWORK(average_pool(exec, x[0], Geometry::cross())),
                   REFERENCE(pooled_windows(
                       DenseField{x.parts[0]}.windows(Geometry::submanifold(3), seven_points()), 3,
                       Reduction::mean))});
}

void add_per_cell(Cases& cases) {
  const Geometry cube = Geometry::submanifold(3);
  cases.push_back({"convolve_per_cell",
                   "of a scalar field",
                   {on_grid(1), on_same_set(7)},
                   NETWORK(convolve_per_cell(exec, x[0], x[1], Geometry::cross())),
                   REFERENCE(convolved_per_cell(
                       DenseField{x.parts[0]}.windows(cube, seven_points()), x[1], 7, 1))});
  const Geometry down = Geometry::strided({3, 1, 2}, 2, {1, 0, 0});
  const Taps all = {{0, 0, 0}, {0, 0, 1}, {1, 0, 0}, {1, 0, 1}, {2, 0, 0}, {2, 0, 1}};
  cases.push_back({"convolve_per_cell",
                   "strided in groups",
                   {on_grid(6), on_grid(4 * 6 * 3, 2).between(-0.4, 0.4)},
                   NETWORK(convolve_per_cell(exec, x[0], x[1], down, {2})),
                   REFERENCE(convolved_per_cell(
                       DenseField{x.parts[0]}.windows(down, all, x.order(1)), x[1], 6, 6, 2))});
  CellConvOptions options;
  options.walls.set(1, Side::low, {Wall::odd(0.3), Wall::even()})
      .set(1, Side::high, {Wall::even()});
  cases.push_back(
      {"convolve_per_cell",
       "with walls",
       {on_grid(2), on_same_set(3 * 7 * 2).between(-0.4, 0.4)},
       NETWORK(convolve_per_cell(exec, x[0], x[1], Geometry::cross(), options)),
       REFERENCE(convolved_per_cell(
           DenseField{x.parts[0], options.walls}.windows(cube, seven_points()), x[1], 7, 2))});
}

}  // namespace

CASES(stencils) {
  add_tap_sets(cases);
  add_per_cell(cases);
}

}  // namespace lacuna::test
