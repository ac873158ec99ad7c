#pragma once

namespace lacuna {

/// int8 is symmetric: a value v of dynamic range r becomes v * 127 / r, rounded to nearest even and
/// clamped to -127 and 127.
enum class Quantization {
  none,
  /// For features of half. Each layer follows its precision and ranges in the model, and sums
  /// exactly in int32. A layer without a range stays in half.
  int8,
  /// Weights are held in int8, with a range for each output channel. Features are not quantised,
  /// nor are the weights of layers that read an input.
  weights,
};

}  // namespace lacuna
