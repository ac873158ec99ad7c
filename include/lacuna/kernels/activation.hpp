#pragma once

namespace lacuna {

/// An elementwise function that a convolution can apply as it writes its output.
struct Activation {
  enum class Kind { none, relu, leaky_relu, sigmoid };

  Kind kind = Kind::none;
  double slope = 0;  ///< of leaky_relu, below zero

  static constexpr Activation none() { return {}; }
  static constexpr Activation relu() { return {Kind::relu, 0}; }
  static constexpr Activation leaky_relu(double slope = 0.01) { return {Kind::leaky_relu, slope}; }
  static constexpr Activation sigmoid() { return {Kind::sigmoid, 0}; }
};

}  // namespace lacuna
