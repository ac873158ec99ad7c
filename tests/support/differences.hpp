#pragma once

#include "support/fields.hpp"

#include <cmath>
#include <functional>

/// Gradients against central differences in float64.
namespace lacuna::test {

using Tensor = SparseTensor<double>;
using Value = Variable<double>;
using Inputs = std::vector<Value>;
using Function = std::function<Value(const Inputs&)>;

inline Inputs leaves_of(const std::vector<Tensor>& tensors) {
  Inputs leaves;
  for (const Tensor& tensor : tensors) leaves.push_back(Value::leaf(Instance(), tensor));
  return leaves;
}

/// A random linear function of a result.
inline Value project(const Value& y, std::uint32_t seed) {
  return dot(Instance(), y, Value(Instance(), padded_like<double>(seed, y.coords(), y.channels())));
}

/// Moves each input in turn along two random directions.
inline void check_first(const std::vector<Tensor>& tensors, const Function& scalar) {
  constexpr double step = 1e-6;
  const Instance exec;
  const Inputs leaves = leaves_of(tensors);
  const Inputs claimed = gradients(exec, scalar(leaves), leaves);
  double largest = 0;
  for (std::size_t i = 0; i < 2 * tensors.size(); ++i) {
    const Tensor& x = tensors[i / 2];
    const Tensor direction = padded_like<double>(100 + i, x.coords(), x.channels());
    const auto at = [&](double distance) {
      std::vector<Tensor> moved = tensors;
      moved[i / 2] = add(exec, x, scale(exec, direction, distance));
      return item(exec, scalar(leaves_of(moved)));
    };
    const double measured = (at(step) - at(-step)) / (2 * step);
    const double slope = item(exec, dot(exec, claimed[i / 2].tensor(), direction));
    CAPTURE(i / 2, measured, slope);
    CHECK(std::abs(slope - measured) <= 1e-6 * (1 + std::abs(measured)));
    largest = std::max(largest, std::abs(measured));
  }
  CHECK(largest > 1e-4);
}

/// For a function with first derivatives only, which must say so when it is asked for more.
inline void check_once(const std::vector<Tensor>& tensors, const Function& function) {
  check_first(tensors, [&](const Inputs& x) { return project(function(x), 50); });
  const Inputs leaves = leaves_of(tensors);
  CHECK_FAILS(InvalidArgument, "cannot be differentiated twice",
              gradients(Instance(), project(function(leaves), 50), leaves, Tape::extend));
}

/// The square makes the upstream gradient depend on the inputs, even of a linear function.
inline void check_twice(const std::vector<Tensor>& tensors, const Function& function) {
  const auto scalar = [&](const Inputs& x) {
    const Value y = function(x);
    return project(y * y + y, 50);
  };
  check_first(tensors, scalar);
  INFO("second derivative");
  check_first(tensors, [&](const Inputs& x) {
    const Inputs first = gradients(Instance(), scalar(x), x, Tape::extend);
    Value sum = project(first[0], 60);
    for (std::size_t i = 1; i < first.size(); ++i) sum = sum + project(first[i], 60 + i);
    return sum;
  });
}

#define OF_INPUTS(...) [&](const Inputs& x) { return __VA_ARGS__; }

}  // namespace lacuna::test
