// A case is a tiny network, written once with the public functions on doubles, and a reference for
// it in plain loops. To test an operation, add a case to a file in cases/:
//
//   CASES(elementwise) {
//     cases.push_back({"scale", "by -1.5", {on_grid(5)},
//                      NETWORK(scale(exec, x[0], -1.5)),
//                      REFERENCE(mapped(x[0], [](double a) { return -1.5 * a; }))});
//   }
//
// The harness traces the network to learn which rows of the table of operations it covers. It then
// checks the values in every scalar type, the derivatives, files, the engine and several ranks.

#pragma once

#include "support/differences.hpp"
#include "support/match.hpp"

#include <functional>
#include <string>
#include <vector>

namespace lacuna::test {

/// One argument of a network. Make it with the functions below.
struct Input {
  enum class Kind { grid, same_set, reordered, points, parameter };

  Kind kind = Kind::grid;
  int channels = 1;
  int rows = 0;    ///< of a parameter
  int stride = 1;  ///< of a grid, on every axis
  /// Turns a number that is uniform in [-1, 1) into a value.
  std::function<double(double)> shape = [](double drawn) { return drawn; };
  bool takes_gradient = true;

  /// With other values, such as positive ones or labels.
  [[nodiscard]] Input shaped(std::function<double(double)> function) const {
    Input input = *this;
    input.shape = std::move(function);
    return input;
  }
  /// With values that are uniform in another range.
  [[nodiscard]] Input between(double low, double high) const {
    return shaped([=](double drawn) { return low + (drawn + 1) / 2 * (high - low); });
  }
  /// For a mask, say. Its gradient must be zero, and finite differences leave it alone.
  [[nodiscard]] Input without_gradient() const {
    Input input = *this;
    input.takes_gradient = false;
    return input;
  }
};

/// On cells of its own, which are `stride` voxels wide.
inline Input on_grid(int channels, int stride = 1) {
  return {Input::Kind::grid, channels, 0, stride};
}
/// On the set of the first input.
inline Input on_same_set(int channels) { return {Input::Kind::same_set, channels}; }
/// On another set, which has the cells of the first input in another order.
inline Input on_reordered_set(int channels) { return {Input::Kind::reordered, channels}; }
/// On a row_list() that has other rows in each frame. A case with points has a single sample.
inline Input on_points(int channels) { return {Input::Kind::points, channels}; }
/// A matrix on row_list() that is the same in every frame, and that a model stores. Parameters come
/// after the other inputs.
inline Input parameter(int rows, int channels) { return {Input::Kind::parameter, channels, rows}; }

/// The inputs of one run, as a reference sees them. They may have no rows. Row `i` of a list has
/// the cell (0, i, 0, 0), and the row of sample `b` in a global pool has (b, 0, 0, 0).
struct Frame {
  struct Part {
    Field field;
    Cells order;  ///< of the rows
    int channels;
    Domain domain;
  };

  std::vector<Part> parts;
  int batch_size = 1;

  const Field& operator[](std::size_t input) const { return parts.at(input).field; }
  [[nodiscard]] const Cells& order(std::size_t input) const { return parts.at(input).order; }
  [[nodiscard]] int channels(std::size_t input) const { return parts.at(input).channels; }
  [[nodiscard]] const Domain& domain(std::size_t input) const { return parts.at(input).domain; }
  /// A row of a list, such as a parameter.
  [[nodiscard]] const Values& row(std::size_t input, int index = 0) const {
    return (*this)[input].at({0, index, 0, 0});
  }
};

struct Case {
  /// The public function that it is about, which the manual lists beside the rows that the case
  /// covers. Empty for a case that combines several.
  std::string function;
  std::string variant;  ///< tells the cases of one function apart
  std::vector<Input> inputs;
  std::function<Value(const Instance& exec, const Inputs& x)> network;
  std::function<Field(const Frame& x)> reference;
  Match on_ranks = Match::bits;
  Domain domain = {Axis::periodic(6), Axis::bounded(7), Axis::unbounded()};
  std::string family = {};  ///< as in CASES(); all_cases() sets it

  [[nodiscard]] std::string name() const {
    return function + (function.empty() || variant.empty() ? "" : " ") + variant;
  }
};

using Cases = std::vector<Case>;

/// Registers the cases of one file. Returns true.
bool add_family(const char* name, void (*add)(Cases& cases)) noexcept;

/// Those of all families, which are in the order of their names.
const Cases& all_cases();

}  // namespace lacuna::test

/// Starts the body of a function that adds to `cases`.
#define CASES(family)                                            \
  void add_##family##_cases(Cases& cases);                       \
  [[maybe_unused]] const bool has_##family##_cases =             \
      ::lacuna::test::add_family(#family, add_##family##_cases); \
  void add_##family##_cases(Cases& cases)

#define NETWORK(...) \
  [=]([[maybe_unused]] const Instance& exec, const Inputs& x) -> Value { return __VA_ARGS__; }
#define REFERENCE(...) [=](const Frame& x) -> Field { return __VA_ARGS__; }
