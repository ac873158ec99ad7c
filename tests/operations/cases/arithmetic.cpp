// Functions of each value, broadcasting, masks, and sums over channels.

#include "operations/reference.hpp"

#include <numeric>

namespace lacuna::test {
namespace {

constexpr int channels = 11;

Values sum_of(const Values& row) { return {std::accumulate(row.begin(), row.end(), 0.0)}; }

double norm_of(const Field& x) {
  double norm = 0;
  for (const auto& entry : x) {
    for (const double value : entry.second) norm = std::hypot(norm, value);
  }
  return norm;
}

/// In each cell, the mean of its sample.
Field sample_means(const Field& x, int width) {
  std::map<int, std::vector<Values>> samples;
  for (const auto& [cell, row] : x) samples[cell[0]].push_back(row);
  Field y;
  for (const auto& [cell, row] : x) y[cell] = reduced(samples[cell[0]], width, Reduction::mean);
  return y;
}

double raised(double a, double b) { return std::pow(a, b); }

}  // namespace

CASES(math) {
  const Input any = on_grid(channels);
  const Input positive = any.between(0.5, 2);
#define ADD_FUNCTION(function, variant, input, network, formula)                           \
  cases.push_back(                                                                         \
      {function, variant, {input}, NETWORK(network), REFERENCE(mapped(x[0], [](double a) { \
         return formula;                                                                   \
       }))})
  ADD_FUNCTION("negate", "", any, -x[0], -a);
  ADD_FUNCTION("abs", "", any, abs(x[0]), std::abs(a));
  ADD_FUNCTION("sqrt", "", positive, sqrt(x[0]), std::sqrt(a));
  ADD_FUNCTION("exp", "", any, exp(x[0]), std::exp(a));
  ADD_FUNCTION("log", "", positive, log(x[0]), std::log(a));
  ADD_FUNCTION("clamp", "", any, clamp(x[0], -0.3, 0.6), std::clamp(a, -0.3, 0.6));
  ADD_FUNCTION("clamp", "from below", any, clamp(x[0], 0.1, HUGE_VAL), std::max(a, 0.1));
  ADD_FUNCTION("power", "to a number", any, power(x[0], 3), a * a * a);
  ADD_FUNCTION("power", "of a number", any, power(2.5, x[0]), std::pow(2.5, a));
  ADD_FUNCTION("divide", "by a number", any, x[0] / 3, a / 3);
  ADD_FUNCTION("divide", "a number", positive, 3 / x[0], 3 / a);
  ADD_FUNCTION("subtract", "with numbers", any, (2 - x[0]) - 0.5, 1.5 - a);
  ADD_FUNCTION("minimum", "with a number", any, minimum(0.3, x[0]), std::min(0.3, a));
  ADD_FUNCTION("where", "with a number", any, where(x[0] > 0, 0.25, x[0]), a > 0 ? 0.25 : a);
#undef ADD_FUNCTION

  cases.push_back({"sum_over_channels",
                   "",
                   {any},
                   NETWORK(sum_over_channels(x[0])),
                   REFERENCE(mapped_rows(x[0], sum_of))});
  cases.push_back(
      {"mean_over_channels",
       "",
       {positive},
       NETWORK(mean_over_channels(x[0])),
       REFERENCE(mapped(mapped_rows(x[0], sum_of), [](double a) { return a / channels; }))});
  cases.push_back({"l2_norm",
                   "",
                   {any},
                   NETWORK(l2_norm(x[0])),
                   REFERENCE(Field{{Cell{}, {norm_of(x[0])}}}),
                   Match::rounding});
}

CASES(broadcasting) {
  const Input a = on_grid(channels).between(0.5, 2);
  const auto beside = [](int width) { return on_same_set(width).between(0.5, 2); };
  const auto one_row = [](int width) { return parameter(1, width).between(0.5, 2); };
  cases.push_back({"divide",
                   "",
                   {a, beside(channels)},
                   NETWORK(x[0] / x[1]),
                   REFERENCE(zipped(x[0], x[1], std::divides<>()))});
  cases.push_back({"power",
                   "",
                   {a, beside(channels)},
                   NETWORK(power(x[0], x[1])),
                   REFERENCE(zipped(x[0], x[1], raised))});
  cases.push_back({"multiply",
                   "by one channel",
                   {a, beside(1)},
                   NETWORK(x[1] * x[0]),
                   REFERENCE(zipped(x[0], x[1], std::multiplies<>()))});
  cases.push_back({"subtract",
                   "from one row",
                   {a, one_row(channels)},
                   NETWORK(x[1] - x[0]),
                   REFERENCE(zipped(repeated(x.row(1), x.order(0)), x[0], std::minus<>()))});
  cases.push_back({"divide",
                   "by one value",
                   {a, one_row(1)},
                   NETWORK(x[0] / x[1]),
                   REFERENCE(zipped(x[0], repeated(x.row(1), x.order(0)), std::divides<>()))});
  cases.push_back({"maximum",
                   "of one channel and one row",
                   {on_grid(1), parameter(1, channels)},
                   NETWORK(maximum(x[0], x[1])),
                   REFERENCE(zipped(x[0], repeated(x.row(1), x.order(0)),
                                    [](double p, double q) { return std::max(p, q); }))});
  cases.push_back({"multiply",
                   "by one row for each sample",
                   {a, beside(channels)},
                   NETWORK(global_average_pool(exec, x[1]) * x[0]),
                   REFERENCE(zipped(x[0], sample_means(x[1], channels), std::multiplies<>())),
                   Match::rounding});
  cases.push_back({"subtract",
                   "points from their mean",
                   {on_points(channels)},
                   NETWORK(global_average_pool(exec, x[0]) - x[0]),
                   REFERENCE(zipped(sample_means(x[0], channels), x[0], std::minus<>())),
                   Match::rounding});
}

CASES(masks) {
  // Few distinct values, so that some are equal.
  const auto coarse = [](double drawn) { return std::round(2 * drawn); };
  const std::vector<Input> inputs = {on_grid(channels).shaped(coarse).without_gradient(),
                                     on_same_set(1).shaped(coarse).without_gradient(),
                                     on_same_set(channels)};
#define ADD_COMPARISON(function, sign)                                                         \
  cases.push_back(                                                                             \
      {function, "", inputs, NETWORK((x[0] sign x[1]) * x[2]),                                 \
       REFERENCE(zipped(zipped(x[0], x[1], [](double a, double b) { return a sign b; }), x[2], \
                        std::multiplies<>()))})
  ADD_COMPARISON("is_less", <);
  ADD_COMPARISON("is_less_equal", <=);
  ADD_COMPARISON("is_greater", >);
  ADD_COMPARISON("is_greater_equal", >=);
  ADD_COMPARISON("is_equal", ==);
  ADD_COMPARISON("is_not_equal", !=);
#undef ADD_COMPARISON

  const auto chosen = [](const Frame& x) {
    Field y = x[1];
    for (auto& [cell, row] : y) {
      if (x[0].at(cell).front() == 0) row = x.row(2);
    }
    return y;
  };
  cases.push_back({"where",
                   "",
                   {on_grid(1).shaped(coarse).without_gradient(), on_reordered_set(channels),
                    parameter(1, channels)},
                   NETWORK(where(x[0], x[1], x[2])),
                   chosen});
}

}  // namespace lacuna::test
