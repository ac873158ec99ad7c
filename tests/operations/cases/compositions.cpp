// Operations on what other operations made: on derived sets, on lists and on constants.

#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

Field times(const Field& x, const Field& weights) {
  return convolved(x, {}, weights, Geometry::submanifold(1));
}

Field tanh_of(const Field& x) {
  return mapped(x, [](double a) { return std::tanh(a); });
}

Field max_pooled(const Frame& x, std::size_t input, const Geometry& geometry) {
  return pooled_windows(windows_of(x[input], x.domain(input), geometry), x.channels(input),
                        Reduction::max);
}

Cells cells_in(const Field& x) {
  Cells cells;
  for (const auto& [cell, row] : x) cells.push_back(cell);
  return cells;
}

void add_lists(Cases& cases) {
  cases.push_back({"",
                   "a gate from a global pool",
                   {on_grid(5), parameter(5, 5)},
                   [](const Instance& exec, const Inputs& x) {
                     const Value mixed = linear(exec, global_average_pool(exec, x[0]), x[1]);
                     return x[0] * broadcast(exec, activate(exec, mixed, Activation::tanh()),
                                             x[0].coords());
                   },
                   [](const Frame& x) {
                     const Field gate = tanh_of(times(pooled_samples(x, 0, Reduction::mean), x[1]));
                     return zipped(x[0], broadcast_samples(gate, x.order(0)), std::multiplies<>());
                   },
                   Match::rounding});
  cases.push_back({"",
                   "the sum of the global pools of two sets",
                   {on_grid(5), on_grid(5)},
                   NETWORK(global_max_pool(exec, x[0]) + global_average_pool(exec, x[1])),
                   REFERENCE(zipped(pooled_samples(x, 0, Reduction::max),
                                    pooled_samples(x, 1, Reduction::mean), std::plus<>())),
                   Match::rounding});
  cases.push_back({"",
                   "a linear layer on a total",
                   {on_grid(5).between(0, 2), parameter(3, 5)},
                   NETWORK(linear(exec, total(exec, x[0], Total::channel_means), x[1])),
                   [](const Frame& x) {
                     std::vector<Values> rows;
                     for (const auto& [cell, row] : x[0]) rows.push_back(row);
                     return times({{Cell{}, reduced(rows, 5, Reduction::mean)}}, x[1]);
                   },
                   Match::rounding});
  cases.push_back({"",
                   "a linear layer on points",
                   {on_points(5), parameter(3, 5)},
                   NETWORK(activate(exec, linear(exec, x[0], x[1]), Activation::tanh())),
                   REFERENCE(tanh_of(times(x[0], x[1])))});
  cases.push_back({"",
                   "the difference of two lists of points",
                   {on_points(5), on_same_set(5)},
                   NETWORK(x[0] - x[1]),
                   REFERENCE(zipped(x[0], x[1], std::minus<>()))});
  cases.push_back({"",
                   "a global pool of points",
                   {on_points(5)},
                   NETWORK(global_max_pool(exec, x[0])),
                   REFERENCE(pooled_samples(x, 0, Reduction::max))});
  cases.push_back(
      {"",
       "weights that are computed from parameters",
       {on_grid(5), parameter(3, 5), parameter(3, 5)},
       NETWORK(linear(exec, x[0], activate(exec, multiply(exec, x[1], x[2]), Activation::tanh()))),
       REFERENCE(times(x[0], tanh_of(zipped(x[1], x[2], std::multiplies<>()))))});
  cases.push_back({"",
                   "weights that are computed from the input",
                   {on_grid(5).between(0, 2)},
                   NETWORK(linear(exec, x[0], total(exec, x[0], Total::channel_means))),
                   [](const Frame& x) {
                     std::vector<Values> rows;
                     for (const auto& [cell, row] : x[0]) rows.push_back(row);
                     return times(x[0], {{Cell{}, reduced(rows, 5, Reduction::mean)}});
                   },
                   Match::rounding});
}

void add_derived_sets(Cases& cases) {
  const Geometry down = Geometry::strided(3, 2, 1);
  const Geometry same = Geometry::submanifold({3, 1, 3});
  cases.push_back(
      {"", "a network that gives its input", {on_grid(5)}, NETWORK(x[0]), REFERENCE(x[0])});
  cases.push_back({"",
                   "the product of two pooled sets",
                   {on_grid(3), on_grid(3)},
                   NETWORK(multiply(exec, max_pool(exec, x[0], down), max_pool(exec, x[1], down),
                                    Join::left, 0.5)),
                   [=](const Frame& x) {
                     const Field left = max_pooled(x, 0, down);
                     return zipped(left, placed(max_pooled(x, 1, down), cells_in(left), 3, 0.5),
                                   std::multiplies<>());
                   }});
  cases.push_back({"",
                   "a global pool of a pooled set",
                   {on_grid(3)},
                   NETWORK(global_average_pool(exec, max_pool(exec, x[0], down))),
                   [=](Frame x) {
                     x.parts[0].field = max_pooled(x, 0, down);
                     return pooled_samples(x, 0, Reduction::mean);
                   },
                   Match::rounding});
  cases.push_back(
      {"",
       "a convolution on a pruned set",
       {on_grid(3),
        on_same_set(1).shaped([](double a) { return std::max(a, 0.0); }).without_gradient(),
        parameter(2 * same.taps(), 3)},
       NETWORK(convolve(exec, prune(exec, x[0], x[1]), x[2], same)),
       [=](const Frame& x) {
         Field kept = x[0];
         for (const auto& [cell, mask] : x[1]) {
           if (mask[0] == 0) kept.erase(cell);
         }
         return convolved(kept, x.domain(0), x[2], same);
       }});
  const Geometry wide = Geometry::strided({4, 3, 3}, 1, 1);
  cases.push_back({"",
                   "a kernel whose set an engine derives axis by axis",
                   {on_grid(1), parameter(wide.taps(), 1).between(-0.4, 0.4)},
                   NETWORK(convolve(exec, x[0], x[1], wide)),
                   REFERENCE(convolved(x[0], x.domain(0), x[1], wide))});
  cases.push_back(
      {"",
       "a transposed map of windows",
       {on_grid(3, 2), on_grid(1).without_gradient()},
       NETWORK(
           remap(exec, x[0],
                 window_map(exec, x[1].coords(), down, x[0].coords(), Divisor::none).transposed())),
       REFERENCE(
           pooled_windows(windows_of(x[0], x.domain(0), Geometry::transposed(3, 2, 1), x.order(1)),
                          3, Reduction::sum)),
       Match::rounding});
}

}  // namespace

CASES(compositions) {
  add_lists(cases);
  add_derived_sets(cases);
}

}  // namespace lacuna::test
