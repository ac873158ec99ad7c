// Moving fields between levels of refinement. Pooling makes a coarse level that covers the fine
// one.

#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

constexpr int channels = 2;
constexpr Index3 ratio = {3, 2, 1};
constexpr Domain domain = {Axis::periodic(9), Axis::bounded(8), Axis::unbounded()};
constexpr int coarse_period = 3;

/// It reaches the parents of each cell's neighbours.
Geometry covering() { return Geometry::strided({5, 4, 1}, ratio, {1, 1, 0}); }

Value coarse_of(const Instance& exec, const Inputs& x) {
  return average_pool(exec, x[1], covering());
}
Field coarse_of(const Frame& x) {
  return pooled_windows(windows_of(x[1], domain, covering()), channels, Reduction::mean);
}

Field restricted(const Field& fine, const Field& coarse) {
  Field y = coarse;
  for (const auto& [cell, row] : fine) {
    const Cell parent = parent_of(cell, ratio);
    for (int c = 0; c < channels; ++c) y.at(parent)[c] += (row[c] - coarse.at(parent)[c]) / 6;
  }
  return y;
}

Field prolonged(const Field& coarse, const Cells& cells) {
  Field y;
  for (const Cell& cell : cells) {
    const Cell parent = parent_of(cell, ratio);
    Values& row = y[cell] = coarse.at(parent);
    for (int a = 0; a < 3; ++a) {
      std::vector<Values> ends;
      int width = 0;
      for (const int step : {-1, 1}) {
        Cell beside = parent;
        beside[a + 1] += step;
        beside[1] = (beside[1] + coarse_period) % coarse_period;
        width += static_cast<int>(coarse.count(beside));
        ends.push_back(coarse.at(coarse.count(beside) != 0 ? beside : parent));
      }
      const double way = (cell[a + 1] + 0.5) / ratio[a] - (parent[a + 1] + 0.5);
      for (int c = 0; c < channels && width > 0; ++c)
        row[c] += way * (ends[1][c] - ends[0][c]) / width;
    }
  }
  return y;
}

}  // namespace

CASES(refinement) {
  const std::vector<Input> two = {on_grid(channels), on_same_set(channels)};
  cases.push_back({"restrict_to", "", two, NETWORK(restrict_to(exec, x[0], coarse_of(exec, x))),
                   REFERENCE(restricted(x[0], coarse_of(x))), Match::rounding, domain});
  cases.push_back({"prolong",
                   "",
                   {on_grid(1).without_gradient(), on_same_set(channels)},
                   NETWORK(prolong(exec, coarse_of(exec, x), x[0].coords())),
                   REFERENCE(prolonged(coarse_of(x), x.order(0))),
                   Match::bits,
                   domain});
  const Geometry same = Geometry::submanifold({3, 3, 1});
  cases.push_back(
      {"surround_with_coarse", "", two,
       NETWORK(surround_with_coarse(exec, x[0], same, x[0].coords(), coarse_of(exec, x))),
       [=](const Frame& x) {
         Field y = x[0];
         y.merge(prolonged(coarse_of(x), cells_read(domain, same, x.order(0))));
         return y;
       },
       Match::bits, domain});
}

}  // namespace lacuna::test
