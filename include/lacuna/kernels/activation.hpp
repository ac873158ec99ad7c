#pragma once

namespace lacuna {

/// An elementwise function. A convolution applies those up to `sigmoid` as it writes its output,
/// and the others in a second pass.
struct Activation {
  enum class Kind { none, relu, leaky_relu, sigmoid, tanh, silu, gelu, softplus, abs };

  Kind kind = Kind::none;
  double slope = 0;  ///< of leaky_relu, below zero

  static constexpr Activation none() { return {}; }
  static constexpr Activation relu() { return {Kind::relu, 0}; }
  static constexpr Activation leaky_relu(double slope = 0.01) { return {Kind::leaky_relu, slope}; }
  static constexpr Activation sigmoid() { return {Kind::sigmoid, 0}; }
  static constexpr Activation tanh() { return {Kind::tanh, 0}; }
  static constexpr Activation silu() { return {Kind::silu, 0}; }
  /// The exact form, with the error function.
  static constexpr Activation gelu() { return {Kind::gelu, 0}; }
  static constexpr Activation softplus() { return {Kind::softplus, 0}; }
  static constexpr Activation abs() { return {Kind::abs, 0}; }
};

}  // namespace lacuna
