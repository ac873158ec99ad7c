#pragma once

#include "array.hpp"

#include <optional>

/// PyTorch's BatchNorm1d and the ReLU after it, on that module's own tensors. Unlike the library's
/// norms, these take parameters of 16 bits, and follow PyTorch where a value is not finite.
namespace lacuna::python {

/// The four vectors have one type: that of the features, or of their sums.
struct BatchNorm {
  Array weight;
  Array bias;
  Array running_mean;
  Array running_variance;
  double epsilon = 0;
  bool is_rectified = false;
  /// Given only in training, which updates it and the running statistics.
  std::optional<Array> batches;
  double momentum = 0;
};

/// `y` may be `x`. Training and gradients need `saved`, which is [4, channels] in the type of sums.
void batch_norm(const Array& x, const BatchNorm& norm, const std::optional<Array>& saved,
                const Array& y);

struct BatchNormGradients {
  Array input;
  Array weight;  ///< in the type of sums, as is `bias`
  Array bias;
};

/// Overwrites `gradients`, which share no memory with the other arguments.
void batch_norm_gradients(const Array& upstream, const Array& x, const Array& saved,
                          bool is_training, bool is_rectified, const BatchNormGradients& gradients);

}  // namespace lacuna::python
