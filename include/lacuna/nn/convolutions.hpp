#pragma once

#include <lacuna/autodiff/convolution.hpp>
#include <lacuna/nn/norms.hpp>

#include <cstdint>
#include <optional>

namespace lacuna::nn {

struct ConvConfig {
  bool has_bias = true;
  std::int32_t groups = 1;
  Index3 dilation = 1;
  Index3 output_padding = 0;           ///< for SparseConvTransposed3D
  Support support = Support::reached;  ///< for SparseConv3D
  Background background = {};          ///< see ConvOptions
  Walls walls = {};                    ///< see ConvOptions
};

inline const ConvConfig no_bias{false};

/// ConvConfig for the layers with four axes.
struct ConvConfig4D {
  bool has_bias = true;
  std::int32_t groups = 1;
  Index4 dilation = 1;
  Index4 output_padding = 0;           ///< for SparseConvTransposed4D
  Support support = Support::reached;  ///< for SparseConv4D
  double background = 0;               ///< see ConvOptions

  /// The part that Convolution reads, which a Geometry does not hold.
  [[nodiscard]] ConvConfig without_geometry() const {
    return {has_bias, groups, 1, 0, Support::reached, background};
  }
};

constexpr ConvConfig4D no_bias_4d{false};

/// Any convolution, with the parameters `weight`, laid out as Weights or Weights4D, and `bias`.
/// They start uniform within 1 / sqrt(taps * channels of a group). As in PyTorch, those are the
/// input channels, or the output channels of a transposed layer. An inverse layer counts its
/// inputs, as in spconv.
template <class T, class Device = DefaultDevice>
class Convolution : public Module<T, Device> {
 public:
  using Master = Variable<Accumulator<T>, Device>;

  /// Reads only `has_bias`, `groups`, `background` and `walls` of the config.
  Convolution(std::int32_t inputs, std::int32_t outputs, const Geometry& geometry,
              const ConvConfig& config = {})
      : Convolution(inputs, outputs, geometry, config, Kind::general) {}

  Variable<T, Device> forward(const Exec<Device>& exec, const Variable<T, Device>& x) override;
  /// Convolves onto the rows of `target`, with this layer's geometry, or for an inverse layer that
  /// of its partner. `target` has the batch size and the stride tag of the layer's usual result. A
  /// row that no input reaches gets the bias.
  Variable<T, Device> onto(const Exec<Device>& exec, const Variable<T, Device>& x,
                           const CoordinateSet<Device>& target) const;
  /// The same for a tensor, which needs no gradient.
  Variable<T, Device> onto(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                           const CoordinateSet<Device>& target) const {
    return onto(exec, Variable<T, Device>(exec, x), target);
  }
  [[nodiscard]] std::string description() const override;

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] const Master& weight() const {
    this->mark_shared();
    return weight_;
  }
  [[nodiscard]] const std::optional<Master>& bias() const {
    this->mark_shared();
    return bias_;
  }
  /// After prune_2_4().
  [[nodiscard]] const std::optional<StructuredMask<Device>>& mask() const {
    return this->pruning_mask();
  }

 protected:
  enum class Kind { general, inverse, linear };
  Convolution(std::int32_t inputs, std::int32_t outputs, const Geometry& geometry,
              const ConvConfig& config, Kind kind);

 private:
  template <class, class>
  friend class Sequential;

  struct Route {
    Geometry geometry;
    CoordinateSet<Device> target;
  };
  [[nodiscard]] Route route(const Exec<Device>& exec, const CoordinateSet<Device>& input) const;
  /// The operation that this layer's errors name.
  [[nodiscard]] const char* function() const {
    return kind_ == Kind::linear ? "linear" : "convolve";
  }
  [[nodiscard]] RecordedConvOptions<T, Device> options() const;

  std::int32_t outputs_;
  std::int32_t groups_;
  Background background_;
  Walls walls_;
  Geometry geometry_;
  Kind kind_;
  Master weight_;
  std::optional<Master> bias_;
};

/// Onto the input's own set.
template <class T, class Device = DefaultDevice>
struct SubMConv3D : Convolution<T, Device> {
  SubMConv3D(std::int32_t inputs, std::int32_t outputs, Index3 kernel = 3,
             const ConvConfig& config = {})
      : Convolution<T, Device>(inputs, outputs, Geometry::submanifold(kernel, config.dilation),
                               config) {}
};

template <class T, class Device = DefaultDevice>
struct SparseConv3D : Convolution<T, Device> {
  SparseConv3D(std::int32_t inputs, std::int32_t outputs, Index3 kernel, Index3 stride = 1,
               Index3 padding = 0, const ConvConfig& config = {})
      : Convolution<T, Device>(
            inputs, outputs,
            Geometry::strided(kernel, stride, padding, config.dilation, config.support), config) {}
};

/// Onto every cell reached.
template <class T, class Device = DefaultDevice>
struct SparseConvTransposed3D : Convolution<T, Device> {
  SparseConvTransposed3D(std::int32_t inputs, std::int32_t outputs, Index3 kernel,
                         Index3 stride = 1, Index3 padding = 0, const ConvConfig& config = {})
      : Convolution<T, Device>(
            inputs, outputs,
            Geometry::transposed(kernel, stride, padding, config.output_padding, config.dilation),
            config) {}
};

/// Back onto the set from which a convolution or pooling with this kernel size made the input's,
/// with that one's stride, padding and dilation. No key is needed. The input may also be a sum, a
/// concatenation or a pruned part of such results. If they came from several sets, or that set is
/// gone, forward() throws InvalidArgument, and onto() takes the set to return to.
template <class T, class Device = DefaultDevice>
struct SparseInverseConv3D : Convolution<T, Device> {
  SparseInverseConv3D(std::int32_t inputs, std::int32_t outputs, Index3 kernel,
                      const ConvConfig& config = {})
      : Convolution<T, Device>(inputs, outputs, Geometry::transposed(kernel, 1), config,
                               Convolution<T, Device>::Kind::inverse) {}
};

/// SubMConv3D on four axes.
template <class T, class Device = DefaultDevice>
struct SubMConv4D : Convolution<T, Device> {
  SubMConv4D(std::int32_t inputs, std::int32_t outputs, Index4 kernel = 3,
             const ConvConfig4D& config = {})
      : Convolution<T, Device>(inputs, outputs, Geometry::submanifold_4d(kernel, config.dilation),
                               config.without_geometry()) {}
};

/// SparseConv3D on four axes.
template <class T, class Device = DefaultDevice>
struct SparseConv4D : Convolution<T, Device> {
  SparseConv4D(std::int32_t inputs, std::int32_t outputs, Index4 kernel, Index4 stride = 1,
               Index4 padding = 0, const ConvConfig4D& config = {})
      : Convolution<T, Device>(
            inputs, outputs,
            Geometry::strided_4d(kernel, stride, padding, config.dilation, config.support),
            config.without_geometry()) {}
};

/// SparseConvTransposed3D on four axes.
template <class T, class Device = DefaultDevice>
struct SparseConvTransposed4D : Convolution<T, Device> {
  SparseConvTransposed4D(std::int32_t inputs, std::int32_t outputs, Index4 kernel,
                         Index4 stride = 1, Index4 padding = 0, const ConvConfig4D& config = {})
      : Convolution<T, Device>(inputs, outputs,
                               Geometry::transposed_4d(kernel, stride, padding,
                                                       config.output_padding, config.dilation),
                               config.without_geometry()) {}
};

/// SparseInverseConv3D on four axes.
template <class T, class Device = DefaultDevice>
struct SparseInverseConv4D : Convolution<T, Device> {
  SparseInverseConv4D(std::int32_t inputs, std::int32_t outputs, Index4 kernel,
                      const ConvConfig4D& config = {})
      : Convolution<T, Device>(inputs, outputs, Geometry::transposed_4d(kernel, 1),
                               config.without_geometry(), Convolution<T, Device>::Kind::inverse) {}
};

/// Its `weight` is [outputs, inputs].
template <class T, class Device = DefaultDevice>
struct Linear : Convolution<T, Device> {
  Linear(std::int32_t inputs, std::int32_t outputs, const ConvConfig& config = {})
      : Convolution<T, Device>(inputs, outputs, Geometry::submanifold(1), config,
                               Convolution<T, Device>::Kind::linear) {}
};

}  // namespace lacuna::nn
