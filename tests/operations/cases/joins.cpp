// Operations on two tensors, whose sets may differ.

#include "operations/reference.hpp"
#include "ops/set_ops.hpp"

namespace lacuna::test {
namespace {

Cells joined_cells(const Frame& x, Join join) {
  Cells cells;
  for (const Cell& cell : x.order(0)) {
    if (x[1].count(cell) != 0 || join == Join::left || join == Join::outer) cells.push_back(cell);
  }
  for (const Cell& cell : x.order(1)) {
    if (x[0].count(cell) == 0 && (join == Join::right || join == Join::outer))
      cells.push_back(cell);
  }
  return cells;
}

Field joined(const Frame& x, Join join, double background, double (*function)(double, double)) {
  const Cells cells = joined_cells(x, join);
  return zipped(placed(x[0], cells, x.channels(0), background),
                placed(x[1], cells, x.channels(1), background), function);
}

Field concatenated(const Frame& x, Join join) {
  const Cells cells = joined_cells(x, join);
  Field y = placed(x[0], cells, x.channels(0));
  for (const auto& [cell, row] : placed(x[1], cells, x.channels(1))) {
    y[cell].insert(y[cell].end(), row.begin(), row.end());
  }
  return y;
}

double sum_of(double a, double b) { return a + b; }

/// No public function makes this operation: only a file in libspconv's dialect does.
Value aligned(const Instance& exec, const Value& x, const Value& onto) {
  return std::get<Value>(
      detail::Op(detail::AlignOp()).call<DefaultDevice>(exec, {x, onto.coords()}).variable());
}

}  // namespace

CASES(joins) {
  using Call = Value (*)(const Instance&, const Value&, const Value&, Join, double);
  const auto add_both = [&](const char* name, Call call, Join join, double background,
                            double (*function)(double, double)) {
    const auto network = NETWORK(call(exec, x[0], x[1], join, background));
    const auto reference = REFERENCE(joined(x, join, background, function));
    cases.push_back({name, "on one set", {on_grid(11), on_same_set(11)}, network, reference});
    cases.push_back({name,
                     "on two sets",
                     {on_grid(5), on_grid(5)},
                     network,
                     reference,
                     join == Join::outer ? Match::bits_by_cell : Match::bits});
  };
  add_both("add", add, Join::outer, 0, sum_of);
  add_both("subtract", subtract, Join::left, 0, [](double a, double b) { return a - b; });
  add_both("multiply", multiply, Join::inner, 0, [](double a, double b) { return a * b; });
  add_both("minimum", minimum, Join::outer, 0.5, [](double a, double b) { return std::min(a, b); });
  add_both("maximum", maximum, Join::right, 0, [](double a, double b) { return std::max(a, b); });

  cases.push_back({"concatenate",
                   "on the cells of both",
                   {on_grid(5), on_grid(2)},
                   NETWORK(concatenate(exec, x[0], x[1])),
                   REFERENCE(concatenated(x, Join::inner))});
  cases.push_back({"concatenate",
                   "on the cells of the left",
                   {on_grid(5), on_grid(2)},
                   NETWORK(concatenate(exec, x[0], x[1], Join::left)),
                   REFERENCE(concatenated(x, Join::left))});
  cases.push_back({"",
                   "libspconv's Add of two sets",
                   {on_grid(5), on_reordered_set(5)},
                   NETWORK(x[0] + aligned(exec, x[1], x[0])),
                   REFERENCE(zipped(x[0], x[1], sum_of))});
  cases.push_back({"load_onnx",
                   "an alignment by itself",
                   {on_grid(1), on_reordered_set(5)},
                   NETWORK(aligned(exec, x[1], x[0])),
                   REFERENCE(x[1])});
}

}  // namespace lacuna::test
