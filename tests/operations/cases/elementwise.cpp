// Operations within a row.

#include "core/draw.hpp"
#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

double logistic(double a) { return 1 / (1 + std::exp(-a)); }

/// Which values are dropped is defined by this hash of the seed, the cell and the channel.
Field dropped(Field x, double probability, std::uint64_t seed) {
  for (auto& [cell, row] : x) {
    std::uint64_t key = detail::draw(seed, cell[0]);
    for (int a = 1; a < 4; ++a) key = detail::mix(key + cell[a]);
    for (std::size_t c = 0; c < row.size(); ++c) {
      const bool is_dropped = static_cast<double>(detail::draw(key, c)) * 0x1p-64 < probability;
      row[c] = is_dropped ? 0 : row[c] / (1 - probability);
    }
  }
  return x;
}

Field range_of(const Field& x, int first, int count) {
  return mapped_rows(x, [=](const Values& row) {
    Values range;
    for (int c = first; c < first + count; ++c) {
      range.push_back(c >= 0 && c < static_cast<int>(row.size()) ? row[c] : 0);
    }
    return range;
  });
}

Field stacked(const std::vector<Field>& parts) {
  Field y;
  for (const Field& part : parts) {
    for (const auto& [cell, row] : part) y[cell].insert(y[cell].end(), row.begin(), row.end());
  }
  return y;
}

}  // namespace

CASES(activations) {
  const auto add = [&](const char* name, Activation activation, double (*function)(double)) {
    cases.push_back({"activate",
                     name,
                     {on_grid(11).between(-3, 3)},
                     NETWORK(activate(exec, x[0], activation)),
                     REFERENCE(mapped(x[0], function))});
  };
  add("none", Activation::none(), [](double a) { return a; });
  add("relu", Activation::relu(), [](double a) { return std::max(a, 0.0); });
  add("leaky_relu", Activation::leaky_relu(0.2), [](double a) { return a > 0 ? a : 0.2 * a; });
  add("leaky_relu of a negative slope", Activation::leaky_relu(-0.5),
      [](double a) { return a > 0 ? a : -0.5 * a; });
  add("sigmoid", Activation::sigmoid(), logistic);
  add("tanh", Activation::tanh(), [](double a) { return std::tanh(a); });
  add("silu", Activation::silu(), [](double a) { return a * logistic(a); });
  add("gelu", Activation::gelu(), [](double a) { return a * std::erfc(-a / std::sqrt(2.0)) / 2; });
  add("softplus", Activation::softplus(), [](double a) { return std::log1p(std::exp(a)); });
  add("abs", Activation::abs(), [](double a) { return std::abs(a); });
}

CASES(elementwise) {
  cases.push_back({"scale",
                   "",
                   {on_grid(19)},
                   NETWORK(scale(exec, x[0], -1.1, 0.3)),
                   REFERENCE(mapped(x[0], [](double a) { return -1.1 * a + 0.3; }))});
  cases.push_back(
      {"convert", "", {on_grid(5)}, NETWORK(convert<double>(exec, x[0])), REFERENCE(x[0])});
  // Finite differences cannot see through a rounding, so no gradient passes here.
  cases.push_back({"",
                   "a factor that is rounded to half",
                   {on_grid(5), on_same_set(5).without_gradient()},
                   NETWORK(x[0] * convert<double>(exec, convert<half>(exec, x[1])).detached()),
                   REFERENCE(zipped(x[0], x[1], [](double a, double b) {
                     return a * static_cast<double>(static_cast<half>(b));
                   }))});
  cases.push_back({"dropout",
                   "",
                   {on_grid(11)},
                   NETWORK(dropout(exec, x[0], 0.375, 0xfedcba9876543210U)),
                   REFERENCE(dropped(x[0], 0.375, 0xfedcba9876543210U))});
  cases.push_back({"",
                   "a product with a detached factor",
                   {on_grid(5), on_same_set(5).without_gradient()},
                   NETWORK(x[0] * x[1].detached()),
                   REFERENCE(zipped(x[0], x[1], std::multiplies<>()))});
  for (const int first : {-2, 3}) {
    cases.push_back({"channel_range",
                     "from " + std::to_string(first),
                     {on_grid(11)},
                     NETWORK(channel_range(exec, x[0], first, 9)),
                     REFERENCE(range_of(x[0], first, 9))});
  }
  cases.push_back({"stack_channels",
                   "",
                   {on_grid(5), on_same_set(8)},
                   NETWORK(stack_channels(exec, Inputs{x[0], x[1], x[0]})),
                   REFERENCE(stacked({x[0], x[1], x[0]}))});
}

}  // namespace lacuna::test
