// Moving cells. The default domain is periodic with 6 cells, bounded with 7, and unbounded.

#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

constexpr int channels = 9;

/// `move` gives nothing for a cell that is left out.
Field moved(const Frame& x, Reduction reduction,
            const std::function<std::optional<Cell>(Cell)>& move, std::size_t input = 0) {
  std::map<Cell, std::vector<Values>> groups;
  for (const Cell& cell : x.order(input)) {
    if (const auto target = move(cell)) groups[*target].push_back(x[input].at(cell));
  }
  Field y;
  for (const auto& [cell, rows] : groups) y[cell] = reduced(rows, channels, reduction);
  return y;
}

Cell flattened(Cell c) { return {c[0], c[1], 0, c[3]}; }

std::optional<Cell> shifted(Cell c) {
  if (c[2] + 2 >= 7) return std::nullopt;
  return Cell{c[0], (c[1] + 2) % 6, c[2] + 2, c[3] - 5};
}

Field seen_from_above(const Frame& x) {
  Field y = moved(x, Reduction::sum, flattened);
  const auto doubled = [](Cell c) { return Cell{c[0], 2 * c[1], 0, 2 * c[3]}; };
  for (const auto& [cell, row] : moved(x, Reduction::sum, doubled, 1)) {
    y[cell] = y.count(cell) != 0 ? reduced({y[cell], row}, channels, Reduction::sum) : row;
  }
  return y;
}

}  // namespace

CASES(remap_coords) {
  const Input a = on_grid(channels);
  const auto add_merge = [&](const char* name, Repeats repeats, Reduction reduction) {
    cases.push_back({"drop_axis",
                     name,
                     {a},
                     NETWORK(drop_axis(exec, x[0], 1, repeats)),
                     REFERENCE(moved(x, reduction, flattened))});
  };
  add_merge("sum", Repeats::sum, Reduction::sum);
  add_merge("mean", Repeats::mean, Reduction::mean);
  add_merge("max", Repeats::max, Reduction::max);
  add_merge("first", Repeats::first, Reduction::first);
  cases.push_back({"shift_coords",
                   "",
                   {a},
                   NETWORK(shift_coords(exec, x[0], {-4, 2, -5})),
                   REFERENCE(moved(x, Reduction::sum, shifted))});
  cases.push_back({"remap_coords",
                   "to coarser cells",
                   {a},
                   NETWORK(remap_coords(exec, x[0], {1, {2, 3, 3, 1}}, Repeats::mean)),
                   REFERENCE(moved(x, Reduction::mean, [](Cell c) {
                     return parent_of(c, {2, 3, 3});
                   }))});
  cases.push_back({"scale_coords",
                   "to join two levels",
                   {a, on_grid(channels, 2)},
                   NETWORK(drop_axis(exec, x[0] + scale_coords(exec, x[1], 2), 1)),
                   REFERENCE(seen_from_above(x)),
                   Match::rounding});
}

}  // namespace lacuna::test
