// Pooling over windows and samples, and resampling.

#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

constexpr int channels = 3;

Field pooled(const Frame& x, const Geometry& geometry, Reduction reduction) {
  return pooled_windows(windows_of(x[0], x.domain(0), geometry), channels, reduction);
}

Field upsampled(const Frame& x, Index3 factor, const Cells& target, Interpolation interpolation) {
  Field y;
  for (const Cell& cell : target) {
    std::array<double, 3> centre = {};
    for (int a = 0; a < 3; ++a) centre.at(a) = (cell[a + 1] + 0.5) / factor[a];
    y[cell] = interpolated(x.parts[0], cell[0], centre, interpolation);
  }
  return y;
}

Cells children_of(const Cells& cells, Index3 factor) {
  Cells children;
  for (const Cell& cell : cells) {
    for (int i = 0; i < factor[0] * factor[1] * factor[2]; ++i) {
      children.push_back({cell[0], cell[1] * factor[0] + i % factor[0],
                          cell[2] * factor[1] + i / factor[0] % factor[1],
                          cell[3] * factor[2] + i / (factor[0] * factor[1])});
    }
  }
  return children;
}

}  // namespace

CASES(pooling) {
  const std::vector<Input> one = {on_grid(channels)};
  const Geometry down = Geometry::strided(3, 2, 1);
  const Geometry same = Geometry::submanifold({3, 2, 3}, {2, 1, 1});
  const auto add_pools = [&](const std::string& name, const Geometry& geometry) {
    cases.push_back({"max_pool", name, one, NETWORK(max_pool(exec, x[0], geometry)),
                     REFERENCE(pooled(x, geometry, Reduction::max))});
    cases.push_back({"average_pool", name, one, NETWORK(average_pool(exec, x[0], geometry)),
                     REFERENCE(pooled(x, geometry, Reduction::mean))});
    cases.push_back({"sum_pool", name, one, NETWORK(sum_pool(exec, x[0], geometry)),
                     REFERENCE(pooled(x, geometry, Reduction::sum))});
  };
  add_pools("strided", down);
  add_pools("submanifold", same);
  cases.push_back({"max_pool", "with an initial value", one,
                   NETWORK(max_pool(exec, x[0], down, 0.3)),
                   REFERENCE(mapped(pooled(x, down, Reduction::max),
                                    [](double top) { return std::max(top, 0.3); }))});
  cases.push_back(
      {"average_pool", "over all the cells of a window", one,
       NETWORK(average_pool(exec, x[0], down, Divisor::window)),
       REFERENCE(mapped(pooled(x, down, Reduction::sum), [](double sum) { return sum / 27; }))});
  cases.push_back(
      {"downsample", "", one, NETWORK(downsample(exec, x[0], {3, 2, 2})),
       REFERENCE(pooled(x, Geometry::strided({3, 2, 2}, {3, 2, 2}, 0, 1, Support::floor),
                        Reduction::mean))});

  const std::vector<Input> coarse_and_fine = {on_grid(channels, 2), on_grid(1).without_gradient()};
  cases.push_back({"unpool", "", coarse_and_fine, NETWORK(unpool(exec, x[0], down, x[1].coords())),
                   REFERENCE(pooled_windows(
                       windows_of(x[0], x.domain(0), Geometry::transposed(3, 2, 1), x.order(1)),
                       channels, Reduction::mean))});
  const auto add_upsampling = [&](const std::string& name, Interpolation how) {
    const Index3 factor(2, 1, 3);
    cases.push_back({"upsample", name, one, NETWORK(upsample(exec, x[0], factor, how)),
                     REFERENCE(upsampled(x, factor, children_of(x.order(0), factor), how))});
    cases.push_back({"upsample", name + " onto a set", coarse_and_fine,
                     NETWORK(upsample(exec, x[0], 2, x[1].coords(), how)),
                     REFERENCE(upsampled(x, 2, x.order(1), how))});
  };
  add_upsampling("nearest", Interpolation::nearest);
  add_upsampling("trilinear", Interpolation::trilinear);
  add_upsampling("trilinear_zeros", Interpolation::trilinear_zeros);

  cases.push_back({"global_sum_pool", "", one, NETWORK(global_sum_pool(exec, x[0])),
                   REFERENCE(pooled_samples(x, 0, Reduction::sum)), Match::rounding});
  cases.push_back({"global_average_pool", "", one, NETWORK(global_average_pool(exec, x[0])),
                   REFERENCE(pooled_samples(x, 0, Reduction::mean)), Match::rounding});
  cases.push_back({"global_max_pool", "", one, NETWORK(global_max_pool(exec, x[0])),
                   REFERENCE(pooled_samples(x, 0, Reduction::max))});
  cases.push_back({"broadcast",
                   "",
                   {on_grid(channels), on_grid(1).without_gradient()},
                   NETWORK(broadcast(exec, global_average_pool(exec, x[0]), x[1].coords())),
                   REFERENCE(broadcast_samples(pooled_samples(x, 0, Reduction::mean), x.order(1))),
                   Match::rounding});
}

}  // namespace lacuna::test
