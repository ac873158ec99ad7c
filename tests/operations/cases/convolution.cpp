// Convolutions, alone and in the chains that files and engines fuse.

#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

Field with_bias(const Field& x, const Values& bias) {
  return mapped_rows(x, [&](Values row) {
    for (std::size_t c = 0; c < row.size(); ++c) row[c] += bias[c];
    return row;
  });
}

double rectified(double a) { return std::max(a, 0.0); }

Input weights_for(const Geometry& geometry, int outputs, int inputs) {
  return parameter(outputs * geometry.taps(), inputs).between(-0.4, 0.4);
}

void add_single_layers(Cases& cases) {
  const auto add = [&](const char* name, const Geometry& geometry, int groups) {
    RecordedConvOptions<double> options;
    options.groups = groups;
    cases.push_back({"convolve",
                     name,
                     {on_grid(3 * groups), weights_for(geometry, 5 * groups, 3)},
                     NETWORK(convolve(exec, x[0], x[1], geometry, options)),
                     REFERENCE(convolved(x[0], x.domain(0), x[1], geometry, groups))});
  };
  const Geometry down = Geometry::strided(3, 2, 1);
  add("submanifold", Geometry::submanifold(3), 1);
  add("dilated in groups", Geometry::submanifold({2, 3, 1}, 2), 2);
  add("strided", down, 1);
  add("onto floor cells", Geometry::strided(2, 2, 0, 1, Support::floor), 1);
  add("transposed", Geometry::transposed({3, 2, 1}, {2, 2, 1}, {1, 0, 0}), 1);
  cases.push_back({"convolve",
                   "strided on a bounded grid",
                   {on_grid(3), weights_for(down, 5, 3)},
                   NETWORK(convolve(exec, x[0], x[1], down)),
                   REFERENCE(convolved(x[0], x.domain(0), x[1], down)),
                   Match::bits,
                   Domain::bounded({6, 7, 9})});
  cases.push_back(
      {"convolve",
       "inverse onto a set",
       {on_grid(3, 2), on_grid(1).without_gradient(), weights_for(down, 5, 3)},
       NETWORK(convolve(exec, x[0], x[2], down.inverse(), x[1].coords())),
       REFERENCE(convolved(windows_of(x[0], x.domain(0), Geometry::transposed(3, 2, 1), x.order(1)),
                           x[2], down))});
  cases.push_back({"linear",
                   "",
                   {on_grid(11), parameter(7, 11)},
                   NETWORK(linear(exec, x[0], x[1])),
                   REFERENCE(convolved(x[0], x.domain(0), x[1], Geometry::submanifold(1)))});

  const Geometry same = Geometry::submanifold({3, 3, 1});
  RecordedConvOptions<double> surrounded;
  surrounded.background = 0.7;
  cases.push_back({"convolve",
                   "with a background",
                   {on_grid(3), weights_for(same, 2, 3)},
                   NETWORK(convolve(exec, x[0], x[1], same, surrounded)),
                   [=](const Frame& x) {
                     const Cells read = cells_read(x.domain(0), same, x.order(0));
                     const Field filled = placed(x[0], read, 3, 0.7);
                     return convolved(windows_of(filled, x.domain(0), same, x.order(0)), x[1],
                                      same);
                   }});
}

void add_chains(Cases& cases) {
  const Geometry same = Geometry::submanifold({1, 3, 3});
  const Geometry point = Geometry::submanifold(1);
  cases.push_back(
      {"",
       "a convolution with a bias and a residual and an activation",
       {on_grid(3), on_same_set(5), weights_for(same, 5, 3), parameter(1, 5)},
       [=](const Instance& exec, const Inputs& x) {
         RecordedConvOptions<double> options;
         options.residual = x[1];
         options.bias = x[3];
         options.activation = Activation::leaky_relu(0.1);
         return convolve(exec, x[0], x[2], same, options);
       },
       [=](const Frame& x) {
         const Field y = with_bias(convolved(x[0], x.domain(0), x[2], same), x.row(3));
         return zipped(y, x[1], [](double a, double b) { return std::max(a + b, 0.1 * (a + b)); });
       }});

  const Input statistic = parameter(1, 5).between(0.5, 2).without_gradient();
  cases.push_back(
      {"",
       "a convolution with a batch norm to fold",
       {on_grid(3), weights_for(same, 5, 3), statistic, statistic},
       NETWORK(normalize(exec, convolve(exec, x[0], x[1], same), Norm::batch(0.1), {}, {},
                         NormStatistics<double>{x[2].features(), x[3].features(), true})),
       REFERENCE(mapped_rows(convolved(x[0], x.domain(0), x[1], same), [&](Values row) {
         for (int c = 0; c < 5; ++c) {
           row[c] = (row[c] - x.row(2)[c]) / std::sqrt(x.row(3)[c] + 0.1);
         }
         return row;
       }))});

  cases.push_back({"",
                   "a residual block that is wide enough for int8",
                   {on_grid(3), weights_for(point, 8, 3), weights_for(same, 8, 8)},
                   [=](const Instance& exec, const Inputs& x) {
                     const Value y = linear(exec, x[0], x[1]);
                     return activate(exec, convolve(exec, y, x[2], same) + y, Activation::relu());
                   },
                   [=](const Frame& x) {
                     const Field y = convolved(x[0], x.domain(0), x[1], point);
                     const Field z = convolved(y, x.domain(0), x[2], same);
                     return mapped(zipped(z, y, std::plus<>()), rectified);
                   }});
}

}  // namespace

CASES(convolution) {
  add_single_layers(cases);
  add_chains(cases);
}

}  // namespace lacuna::test
