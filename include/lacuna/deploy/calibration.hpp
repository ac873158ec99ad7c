#pragma once

#include <lacuna/deploy/model.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

#include <memory>
#include <vector>

namespace lacuna {

namespace detail {
class Executor;
}  // namespace detail

/// Finds the dynamic ranges for `Quantization::int8`: the largest magnitude of each value in float,
/// over sample frames.
class Calibration {
 public:
  explicit Calibration(const Model& model);

  /// Takes a tensor for each input of the model, and waits for `exec`. Throws InvalidArgument,
  /// naming the node, for a value that is not finite; that frame then does not count.
  void add_frame(const Exec<DefaultDevice>& exec, const std::vector<SparseTensor<float>>& inputs);

  /// The model with its ranges. Layers that read an input stay in float16, since the channels of
  /// raw features differ too much in size to share a range. So do those with fewer than 8 channels
  /// in a group, and the sums and 1x1x1 layers of a model that has a Preprocessing. Throws
  /// InvalidArgument unless some frame had rows.
  [[nodiscard]] Model result() const;

 private:
  Model model_;
  std::shared_ptr<const detail::Executor> executor_;
  std::vector<float> ranges_;
  bool has_seen_rows_ = false;
};

}  // namespace lacuna
