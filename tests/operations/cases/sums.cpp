// Sums over all rows, their adjoints, and the losses that are made of them.

#include "operations/reference.hpp"

#include <numeric>

namespace lacuna::test {
namespace {

constexpr int channels = 11;

bool is_by_channel(Total kind) {
  return kind == Total::channel_sums || kind == Total::channel_means;
}

double divisor_of(Total kind, std::size_t rows) {
  const double count = std::max(1.0, static_cast<double>(rows));
  if (kind == Total::mean) return count * channels;
  return kind == Total::channel_means ? count : 1;
}

Field total_of(const Field& x, Total kind) {
  std::vector<Values> rows;
  for (const auto& [cell, row] : x) rows.push_back(row);
  Values sums = reduced(rows, channels, Reduction::sum);
  if (!is_by_channel(kind)) sums = {std::accumulate(sums.begin(), sums.end(), 0.0)};
  for (double& sum : sums) sum /= divisor_of(kind, x.size());
  return {{Cell{}, sums}};
}

Field spread_of(Values row, const Cells& cells, Total kind) {
  if (!is_by_channel(kind)) row = Values(channels, row.front());
  for (double& value : row) value /= divisor_of(kind, cells.size());
  return repeated(row, cells);
}

/// On the cells of either input.
Field errors_of(const Frame& x) {
  Cells cells = x.order(0);
  cells.insert(cells.end(), x.order(1).begin(), x.order(1).end());
  return zipped(placed(x[0], cells, channels), placed(x[1], cells, channels), std::minus<>());
}

}  // namespace

CASES(sums) {
  // Values of one sign keep a mean well above the tolerance.
  const Input a = on_grid(channels).between(0, 2);
  const Input b = on_same_set(channels).between(0, 2);
  const auto add_kind = [&](const char* name, Total kind) {
    const Input factors = parameter(1, is_by_channel(kind) ? channels : 1).between(10, 30);
    cases.push_back({"total",
                     name,
                     {a},
                     NETWORK(total(exec, x[0], kind)),
                     REFERENCE(total_of(x[0], kind)),
                     Match::rounding});
    cases.push_back({"dot",
                     name,
                     {a, b},
                     NETWORK(dot(exec, x[0], x[1], kind)),
                     REFERENCE(total_of(zipped(x[0], x[1], std::multiplies<>()), kind)),
                     Match::rounding});
    cases.push_back({"spread",
                     name,
                     {on_grid(1).without_gradient(), factors},
                     NETWORK(spread<double>(exec, x[1], x[0].coords(), channels, kind)),
                     REFERENCE(spread_of(x.row(1), x.order(0), kind))});
    cases.push_back(
        {"scale_by",
         name,
         {a, factors},
         NETWORK(scale_by(exec, x[0], x[1], kind)),
         REFERENCE(zipped(x[0], spread_of(x.row(1), x.order(0), kind), std::multiplies<>()))});
  };
  add_kind("sum", Total::sum);
  add_kind("mean", Total::mean);
  add_kind("channel_sums", Total::channel_sums);
  add_kind("channel_means", Total::channel_means);
  cases.push_back(
      {"",
       "a mean that is spread over a row_list",
       {a},
       NETWORK(spread<double>(exec, total(exec, x[0], Total::mean), row_list(exec, 3), channels)),
       REFERENCE(spread_of(total_of(x[0], Total::mean).at({}), on_x({0, 1, 2}), Total::sum)),
       Match::rounding});
  cases.push_back(
      {"mse_loss",
       "",
       {a, on_grid(channels)},
       NETWORK(mse_loss(exec, x[0], x[1])),
       REFERENCE(total_of(mapped(errors_of(x), [](double e) { return e * e; }), Total::mean)),
       Match::rounding});
  cases.push_back(
      {"l1_loss",
       "",
       {a, on_same_set(channels)},
       NETWORK(l1_loss(exec, x[0], x[1])),
       REFERENCE(total_of(mapped(errors_of(x), [](double e) { return std::abs(e); }), Total::mean)),
       Match::rounding});
}

}  // namespace lacuna::test
