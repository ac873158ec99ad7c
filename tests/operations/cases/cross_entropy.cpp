#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

constexpr int classes = 5;

Field loss_of(const Field& logits, const Field& labels, const Values& weights, int ignored) {
  double loss = 0;
  double total_weight = 0;
  for (const auto& [cell, row] : logits) {
    const int label = labels.count(cell) != 0 ? static_cast<int>(labels.at(cell).front()) : ignored;
    if (label == ignored) continue;
    double sum = 0;
    for (const double value : row) sum += std::exp(value);
    loss += weights.at(label) * (std::log(sum) - row.at(label));
    total_weight += weights.at(label);
  }
  return {{Cell{}, {total_weight != 0 ? loss / total_weight : 0}}};
}

}  // namespace

CASES(cross_entropy) {
  const Input logits = on_grid(classes).between(-3, 3);
  const auto as_labels = [](const Input& input, int first) {
    const auto label = [=](double drawn) {
      return first + std::floor((drawn + 1) / 2 * (classes - first));
    };
    return input.shaped(label).without_gradient();
  };
  cases.push_back({"cross_entropy",
                   "",
                   {logits, as_labels(on_same_set(1), -1)},
                   NETWORK(cross_entropy(exec, x[0], x[1])),
                   REFERENCE(loss_of(x[0], x[1], Values(classes, 1), -1)),
                   Match::rounding});
  cases.push_back({"cross_entropy",
                   "with class weights and labels on other cells",
                   {logits, as_labels(on_grid(1), 0), parameter(1, classes).between(0.5, 2)},
                   NETWORK(cross_entropy(exec, x[0], x[1], x[2], 3)),
                   REFERENCE(loss_of(x[0], x[1], x.row(2), 3)),
                   Match::rounding});
}

}  // namespace lacuna::test
