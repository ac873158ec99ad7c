// Operations that choose rows, or move them to another set.

#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

Field kept(const Field& x, const std::function<bool(const Cell&)>& keeps) {
  Field y;
  for (const auto& [cell, row] : x) {
    if (keeps(cell)) y[cell] = row;
  }
  return y;
}

Field best_of_each_sample(const Frame& x, int k) {
  Cells ranking = x.order(0);
  std::stable_sort(ranking.begin(), ranking.end(),
                   [&](const Cell& a, const Cell& b) { return x[1].at(a)[0] > x[1].at(b)[0]; });
  std::vector<int> taken(x.batch_size);
  Field y;
  for (const Cell& cell : ranking) {
    if (taken[cell[0]]++ < k) y[cell] = x[0].at(cell);
  }
  return y;
}

Field row_for_row(const Frame& x) {
  Field y;
  for (std::size_t row = 0; row < x.order(0).size(); ++row) {
    y[x.order(1)[row]] = x[0].at(x.order(0)[row]);
  }
  return y;
}

}  // namespace

CASES(selection) {
  const Input cells = on_grid(1).without_gradient();
  const Input scores = on_same_set(1).without_gradient();
  for (const double background : {0.0, -1.3}) {
    cases.push_back({"reindex",
                     background == 0 ? "" : "with a background",
                     {on_grid(5), cells},
                     NETWORK(reindex(exec, x[0], x[1].coords(), background)),
                     REFERENCE(placed(x[0], x.order(1), 5, background))});
  }
  const Geometry down = Geometry::strided(3, 2, 1);
  cases.push_back({"surround",
                   "",
                   {on_grid(3), on_grid(1, 2).without_gradient()},
                   NETWORK(surround(exec, x[0], down, x[1].coords(), 0.7)),
                   REFERENCE(placed(x[0], cells_read(x.domain(0), down, x.order(1)), 3, 0.7))});
  cases.push_back({"with_coords",
                   "",
                   {on_grid(5), on_reordered_set(1).without_gradient()},
                   NETWORK(with_coords(exec, x[0], x[1].coords())),
                   REFERENCE(row_for_row(x))});
  cases.push_back({"crop",
                   "",
                   {on_grid(5)},
                   NETWORK(crop(exec, x[0], {1, 0, -2}, {5, 6, 100})),
                   REFERENCE(kept(x[0], [](const Cell& cell) {
                     return cell[1] >= 1 && cell[1] < 5 && cell[2] < 6 && cell[3] >= -2;
                   }))});
  cases.push_back({"crop",
                   "that keeps every row",
                   {on_grid(5)},
                   NETWORK(crop(exec, x[0], -100, 100)),
                   REFERENCE(x[0])});
  cases.push_back({"prune",
                   "",
                   {on_grid(5), scores.shaped([](double a) { return std::min(a, 0.0); })},
                   NETWORK(prune(exec, x[0], x[1])),
                   REFERENCE(kept(x[0], [&](const Cell& cell) { return x[1].at(cell)[0] != 0; }))});
  cases.push_back({"top_k",
                   "",
                   {on_grid(5), scores},
                   NETWORK(top_k(exec, x[0], x[1], 13)),
                   REFERENCE(best_of_each_sample(x, 13))});
  cases.push_back({"top_k",
                   "of scores that tie",
                   {on_grid(5), scores.shaped([](double a) { return std::floor(a); })},
                   NETWORK(top_k(exec, x[0], x[1], 23)),
                   REFERENCE(best_of_each_sample(x, 23))});
  cases.push_back({"balance", "", {on_grid(5)}, NETWORK(balance(exec, x[0])), REFERENCE(x[0])});
  cases.push_back({"",
                   "balancing and going back",
                   {on_grid(5)},
                   NETWORK(reindex(exec, balance(exec, x[0]), x[0].coords())),
                   REFERENCE(x[0])});
}

}  // namespace lacuna::test
