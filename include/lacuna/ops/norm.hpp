#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>

namespace lacuna {

/// Which values share a mean and a variance. Only active rows take part.
struct Norm {
  enum class Kind {
    batch,      ///< a channel, over all rows of all samples
    instance,   ///< a channel, over the rows of one sample
    group,      ///< a group of adjacent channels, over the rows of one sample
    layer,      ///< the channels of one row
    rms,        ///< the same, with the mean taken as zero
    row_group,  ///< a group of adjacent channels of one row
  };

  Kind kind = Kind::batch;
  double epsilon = 1e-5;
  std::int32_t groups = 1;

  static constexpr Norm batch(double epsilon = 1e-5) { return {Kind::batch, epsilon, 1}; }
  static constexpr Norm instance(double epsilon = 1e-5) { return {Kind::instance, epsilon, 1}; }
  static constexpr Norm group(std::int32_t groups, double epsilon = 1e-5) {
    return {Kind::group, epsilon, groups};
  }
  static constexpr Norm layer(double epsilon = 1e-5) { return {Kind::layer, epsilon, 1}; }
  static constexpr Norm rms(double epsilon = 1e-5) { return {Kind::rms, epsilon, 1}; }
  static constexpr Norm row_group(std::int32_t groups, double epsilon = 1e-5) {
    return {Kind::row_group, epsilon, groups};
  }
};

/// Both matrices are [1, channels] for batch norm, [samples, channels] for instance and group norm,
/// [capacity, 1] for layer and RMS norm, and [capacity, channels] for row group norm. The variance
/// is the biased one. `Real` is `Accumulator<T>`.
template <class Real, class Device = DefaultDevice>
struct NormStatistics {
  Matrix<Real, Device> mean;
  Matrix<Real, Device> variance;
  /// They did not come from the input, so no gradient flows through them.
  bool are_fixed = false;
};

/// One value per channel, or empty.
template <class T, class Device = DefaultDevice>
using PerChannel = detail::RowMajor<Vector<const Accumulator<T>, Device>>;

/// With several samples, instance and group norm wait for `exec` if `x.rows(exec)` would.
template <class T, class Device>
NormStatistics<Accumulator<T>, Device> norm_statistics(const Exec<Device>& exec,
                                                       const SparseTensor<T, Device>& x,
                                                       const Norm& norm);

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, rounded to `T` once.
template <class T, class Device>
SparseTensor<T, Device> normalize(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                  const Norm& norm,
                                  const NormStatistics<Accumulator<T>, Device>& statistics,
                                  const PerChannel<T, Device>& weight = {},
                                  const PerChannel<T, Device>& bias = {});

template <class T, class Device = DefaultDevice>
struct NormGradients {
  SparseTensor<T, Device> input;
  SparseTensor<Accumulator<T>, Device> weight;  ///< one row
  SparseTensor<Accumulator<T>, Device> bias;    ///< one row
};

template <class T, class Device>
NormGradients<T, Device> norm_gradients(const Exec<Device>& exec,
                                        const SparseTensor<T, Device>& upstream,
                                        const SparseTensor<T, Device>& x, const Norm& norm,
                                        const NormStatistics<Accumulator<T>, Device>& statistics,
                                        const PerChannel<T, Device>& weight = {});

/// Moves running statistics of one row toward those of a batch or instance norm on `coords`, by the
/// share `momentum`. As in PyTorch the running variance is the unbiased one, and samples count
/// equally. Samples of fewer than two rows have no variance, and are left out. A channel whose
/// statistics are not finite, as after an overflow in half, stays as it was.
template <class Real, class Device>
void update_running_statistics(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                               const NormStatistics<Real, Device>& statistics, double momentum,
                               const NormStatistics<Real, Device>& running);

}  // namespace lacuna
