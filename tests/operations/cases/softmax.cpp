#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

Values shares_of(Values row) {
  double sum = 0;
  for (const double value : row) sum += std::exp(value);
  for (double& value : row) value = std::exp(value) / sum;
  return row;
}

}  // namespace

CASES(softmax) {
  cases.push_back({"softmax",
                   "",
                   {on_grid(11).between(-3, 3)},
                   NETWORK(softmax(exec, x[0])),
                   REFERENCE(mapped_rows(x[0], shares_of))});
  // float cannot hold the exponentials of these values.
  cases.push_back(
      {"log_softmax",
       "",
       {on_grid(11).between(96, 104)},
       NETWORK(log_softmax(x[0])),
       REFERENCE(mapped(mapped_rows(x[0], shares_of), [](double p) { return std::log(p); }))});
}

}  // namespace lacuna::test
