#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

constexpr int channels = 10;
constexpr double epsilon = 0.03;

/// Values with equal keys share a mean and a variance.
std::pair<Cell, int> key_of(const Norm& norm, const Cell& cell, int channel) {
  const Cell sample = {cell[0], 0, 0, 0};
  const int group = channel / (channels / norm.groups);
  if (norm.kind == Norm::Kind::batch) return {{}, channel};
  if (norm.kind == Norm::Kind::instance) return {sample, channel};
  return {norm.kind == Norm::Kind::group ? sample : cell, group};
}

Field normalized(Field x, const Norm& norm) {
  std::map<std::pair<Cell, int>, std::vector<double*>> shares;
  for (auto& [cell, row] : x) {
    for (int c = 0; c < channels; ++c) shares[key_of(norm, cell, c)].push_back(&row[c]);
  }
  for (const auto& [key, values] : shares) {
    const auto count = static_cast<long double>(values.size());
    long double mean = 0;
    long double variance = 0;
    for (const double* value : values) mean += norm.kind == Norm::Kind::rms ? 0 : *value / count;
    for (const double* value : values) variance += (*value - mean) * (*value - mean) / count;
    for (double* value : values) {
      *value = static_cast<double>((*value - mean) / std::sqrt(variance + norm.epsilon));
    }
  }
  return x;
}

Field with_weight_and_bias(const Field& y, const Frame& x) {
  return mapped_rows(y, [&](Values row) {
    for (int c = 0; c < channels; ++c) row[c] = row[c] * x.row(1)[c] + x.row(2)[c];
    return row;
  });
}

Field with_fixed_statistics(const Frame& x) {
  return mapped_rows(x[0], [&](Values row) {
    for (int c = 0; c < channels; ++c) {
      row[c] = (row[c] - x.row(3)[c]) / std::sqrt(x.row(4)[c] + epsilon);
    }
    return row;
  });
}

}  // namespace

CASES(norms) {
  const Input row = parameter(1, channels);
  const auto add = [&](const std::string& name, const Norm& norm, Match on_ranks) {
    cases.push_back({"normalize",
                     name,
                     {on_grid(channels), row, row},
                     NETWORK(normalize(exec, x[0], norm, x[1], x[2])),
                     REFERENCE(with_weight_and_bias(normalized(x[0], norm), x)),
                     on_ranks});
    cases.push_back({"normalize",
                     name + " without parameters",
                     {on_grid(channels)},
                     NETWORK(normalize(exec, x[0], norm)),
                     REFERENCE(normalized(x[0], norm)),
                     on_ranks});
  };
  add("batch", Norm::batch(epsilon), Match::rounding);
  add("instance", Norm::instance(epsilon), Match::rounding);
  add("group", Norm::group(2, epsilon), Match::rounding);
  add("layer", Norm::layer(epsilon), Match::bits);
  add("rms", Norm::rms(epsilon), Match::bits);
  add("row_group", Norm::row_group(2, epsilon), Match::bits);
  cases.push_back(
      {"",
       "a batch norm with fixed statistics",
       {on_grid(channels), row, row, row.without_gradient(),
        row.between(0.5, 2).without_gradient()},
       NETWORK(normalize(exec, x[0], Norm::batch(epsilon), x[1], x[2],
                         NormStatistics<double>{x[3].features(), x[4].features(), true})),
       REFERENCE(with_weight_and_bias(with_fixed_statistics(x), x))});
}

}  // namespace lacuna::test
