#pragma once

#include <lacuna/nn/module.hpp>
#include <lacuna/ops/norm.hpp>

#include <cstdint>
#include <optional>

namespace lacuna::nn {

/// Normalises by the statistics of its input, in training and in evaluation. With `is_affine` it
/// has the parameters `weight` and, except for RMS norm, `bias`.
template <class T, class Device = DefaultDevice>
class Normalization : public Module<T, Device> {
 public:
  using Master = Variable<Accumulator<T>, Device>;

  Normalization(std::int32_t channels, const Norm& norm, bool is_affine);

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override;
  [[nodiscard]] std::string description() const override;

  [[nodiscard]] std::int32_t channels() const { return channels_; }
  [[nodiscard]] const Norm& norm() const { return norm_; }
  [[nodiscard]] const std::optional<Master>& weight() const {
    this->mark_shared();
    return weight_;
  }
  [[nodiscard]] const std::optional<Master>& bias() const {
    this->mark_shared();
    return bias_;
  }

 protected:
  void check_input(const Variable<T, Device>& x) const;

  std::optional<Master> weight_;
  std::optional<Master> bias_;

 private:
  std::int32_t channels_;
  Norm norm_;
};

struct BatchNormConfig {
  double epsilon = 1e-5;
  double momentum = 0.1;  ///< the share of each batch in the running statistics
  bool is_affine = true;
  /// In training each sample has its own statistics, as in SparseTriton.
  bool is_per_sample = false;
};

/// In evaluation it uses the buffers `running_mean` and `running_var`.
template <class T, class Device = DefaultDevice>
class BatchNorm : public Normalization<T, Device> {
 public:
  explicit BatchNorm(std::int32_t channels, const BatchNormConfig& config = {});

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override;
  [[nodiscard]] const NormStatistics<Accumulator<T>, Device>& running() const {
    this->mark_shared();
    return running_;
  }

 private:
  template <class, class>
  friend class Sequential;

  /// In training. With `rectifies`, it also adds the residual and applies ReLU.
  Variable<T, Device> forward_on_batch(const Exec<Device>& exec, const Variable<T, Device>& x,
                                       bool rectifies,
                                       const std::optional<Variable<T, Device>>& residual);

  BatchNormConfig config_;
  Variable<Accumulator<T>, Device> running_mean_;
  NormStatistics<Accumulator<T>, Device> running_;
  std::int64_t& batches_;
};

template <class T, class Device = DefaultDevice>
struct InstanceNorm : Normalization<T, Device> {
  explicit InstanceNorm(std::int32_t channels, double epsilon = 1e-5, bool is_affine = false)
      : Normalization<T, Device>(channels, Norm::instance(epsilon), is_affine) {}
};

/// Over all rows of a sample, as PyTorch's is on a dense grid.
template <class T, class Device = DefaultDevice>
struct GroupNorm : Normalization<T, Device> {
  GroupNorm(std::int32_t groups, std::int32_t channels, double epsilon = 1e-5,
            bool is_affine = true)
      : Normalization<T, Device>(channels, Norm::group(groups, epsilon), is_affine) {}
};

/// Over each row alone, as PyTorch's GroupNorm is on features of [rows, channels].
template <class T, class Device = DefaultDevice>
struct RowGroupNorm : Normalization<T, Device> {
  RowGroupNorm(std::int32_t groups, std::int32_t channels, double epsilon = 1e-5,
               bool is_affine = true)
      : Normalization<T, Device>(channels, Norm::row_group(groups, epsilon), is_affine) {}
};

template <class T, class Device = DefaultDevice>
struct LayerNorm : Normalization<T, Device> {
  explicit LayerNorm(std::int32_t channels, double epsilon = 1e-5, bool is_affine = true)
      : Normalization<T, Device>(channels, Norm::layer(epsilon), is_affine) {}
};

template <class T, class Device = DefaultDevice>
struct RMSNorm : Normalization<T, Device> {
  explicit RMSNorm(std::int32_t channels, double epsilon = 1e-5, bool is_affine = true)
      : Normalization<T, Device>(channels, Norm::rms(epsilon), is_affine) {}
};

}  // namespace lacuna::nn
